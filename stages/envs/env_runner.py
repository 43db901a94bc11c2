"""Playing whole episodes on several simulators side by side. Rollout and evaluation share it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..config.model import Config
from ..config.values import MAX_EPISODE_STEPS
from ..errors import SimulatorError, SimulatorOutputError
from ..model.heads import Mode
from ..policy.policy_file import PolicyFile
from ..workers.heartbeat import Heartbeat
from .actors import ActionSource, BatchActor, Turn
from .episode import Episode, place_of
from .hooks import Hooks
from .policy_mapping import map_policies
from .time_step import Simulator, TimeStep

MAX_STEPS = 100_000  # of an episode that has no time limit
UNENDING = "the episode has not ended. Set env.max_episode_steps."


class EpisodeSpec(NamedTuple):
    """An episode to play: its id, the simulator's seed, and the stream for its actions."""

    id: str
    seed: int
    rng: np.random.Generator


@dataclass
class Slot:
    """A simulator. `next_episode` takes the episodes and steps that it has played so far."""

    number: int
    simulator: Simulator
    next_episode: Callable[[int, int], EpisodeSpec | None]


@dataclass
class _Game:
    first_seat: int
    slot: Slot
    episode: Episode
    rng: np.random.Generator
    time_step: TimeStep
    episodes_before: int
    steps_before: int


class EnvRunner:
    """Steps several simulators side by side, with one batch of decisions for each policy.

    `stand_ins`, such as the baseline, play in place of the policies that they are named for.
    """

    def __init__(
        self,
        config: Config,
        slots: Sequence[Slot],
        policies: Mapping[str, PolicyFile],
        mode: Mode,
        heartbeat: Heartbeat,
        stand_ins: Mapping[str, ActionSource] | None = None,
    ) -> None:
        settings = config.rollout
        self._slots, self._heartbeat, self.hooks = slots, heartbeat, Hooks(settings)
        self._keep_infos = bool(settings.info_columns or settings.hindsight)
        self._agent_policies = map_policies(config, slots[0].simulator.description.spaces)
        self._places = {agent: place for place, agent in enumerate(self._agent_policies.agents)}
        seats = len(slots) * len(self._places)
        self._actors: dict[str, ActionSource] = {
            name: BatchActor(policy, mode, seats, settings.noise_repeat)
            for name, policy in policies.items()
        }
        self._actors |= stand_ins or {}

    def episodes(self) -> Iterator[Episode]:
        """Each episode as it ends, until no slot has another to play."""
        return (episode for episode in self.steps() if episode.is_done())

    def steps(self) -> Iterator[Episode]:
        """An episode after each of its steps."""
        seats = len(self._places)
        begun = (self._begin(i * seats, slot, 0, 0) for i, slot in enumerate(self._slots))
        games = [game for game in begun if game]
        while games:
            for game, actions in zip(games, self._choose(games), strict=True):
                game.slot.simulator.start_step(actions)
            going = []
            for game in games:
                self._finish_step(game)
                yield game.episode
                if game.time_step.acting:
                    going.append(game)
                    continue
                played = game.episodes_before + 1, game.steps_before + game.episode.length
                if following := self._begin(game.first_seat, game.slot, *played):
                    going.append(following)
            games = going

    def _begin(self, first_seat: int, slot: Slot, episodes: int, steps: int) -> _Game | None:
        episode_spec = slot.next_episode(episodes, steps)
        if episode_spec is None:
            return None
        episode = Episode(
            episode_spec.id,
            self._agent_policies.policy_for,
            self._actors,
            env_id=slot.number,
            seed=episode_spec.seed,
            keep_infos=self._keep_infos,
        )
        time_step = self._watched(episode, 0, slot.simulator.reset, episode_spec.seed)
        episode.record_observations(time_step.obs, time_step.infos, time_step.masks)
        self.hooks.notify("on_episode_start", episode)
        return _Game(first_seat, slot, episode, episode_spec.rng, time_step, episodes, steps)

    def _choose(self, games: Sequence[_Game]) -> list[dict[str, Any]]:
        """For each game, its agents' actions."""
        turns: dict[str, list[Turn]] = {}
        for game in games:
            episode, time_step = game.episode, game.time_step
            for agent in time_step.acting:
                if agent not in time_step.obs:
                    message = f"agent {agent!r} must act, but has no observation."
                    raise SimulatorOutputError(message, place_of(episode))
                seat, mask = game.first_seat + self._places[agent], time_step.masks.get(agent)
                turn = Turn(seat, episode, agent, time_step.obs[agent], mask, game.rng)
                turns.setdefault(episode.policy_for(agent), []).append(turn)
        actions: dict[str, dict[str, Any]] = {game.episode.id: {} for game in games}
        for policy_id, policy_turns in turns.items():
            for turn, action in zip(
                policy_turns, self._actors[policy_id].act(policy_turns), strict=True
            ):
                actions[turn.episode.id][turn.agent] = action
        return list(actions.values())

    def _finish_step(self, game: _Game) -> None:
        episode, simulator = game.episode, game.slot.simulator
        game.time_step = new = self._watched(episode, episode.length + 1, simulator.finish_step)
        episode.record_step(
            new.obs,
            new.rewards,
            new.terminateds,
            new.truncateds,
            new.infos,
            new.masks,
            not new.acting,
        )
        self.hooks.notify("on_episode_step", episode)
        if not new.acting:
            self.hooks.notify("on_episode_end", episode)
        elif episode.length >= (
            MAX_EPISODE_STEPS if simulator.description.time_limited else MAX_STEPS
        ):
            raise SimulatorOutputError(UNENDING, place_of(episode))

    def _watched(
        self, episode: Episode, step: int, call: Callable[..., TimeStep], *args: Any
    ) -> TimeStep:
        self._heartbeat.enter(episode.id, episode.seed, step)
        try:
            time_step = call(*args)
        except SimulatorError as error:
            raise type(error)(error.cause, self._heartbeat.place()) from error
        self._heartbeat.leave()
        return time_step
