"""Playing whole episodes on several simulators side by side. Rollout and evaluation share it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from ...config.model import Config
from ...config.values import MAX_EPISODE_STEPS
from ...errors import SimulatorError, SimulatorOutputError
from ...model.heads import Mode
from ...policy.policy_file import PolicyFile
from ...spaces.masks import NO_MASK
from ...workers.heartbeat import Heartbeat
from ..adapters.time_step import Simulator, SingleAgentSimulator, TimeStep
from .actors import ActionSource, BatchActor, Turn, require_choice
from .episode import Episode, follow, place_of, record_all_steps
from .hooks import Hooks
from .policy_mapping import map_policies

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
    `followed` are the keys of the info whose numbers each episode keeps.
    """

    def __init__(
        self,
        config: Config,
        slots: Sequence[Slot],
        policies: Mapping[str, PolicyFile],
        mode: Mode,
        heartbeat: Heartbeat,
        stand_ins: Mapping[str, ActionSource] | None = None,
        followed: Collection[str] = (),
    ) -> None:
        settings = config.rollout
        self._slots = slots
        self._heartbeat = heartbeat
        self.hooks = Hooks(settings)
        self._keep_infos = bool(settings.info_columns or settings.hindsight)
        self._agent_policies = map_policies(config, slots[0].simulator.description.spaces)
        self._places = {agent: place for place, agent in enumerate(self._agent_policies.agents)}
        seats = len(slots) * len(self._places)
        self._actors: dict[str, ActionSource] = {
            name: BatchActor(config, policy, mode, seats) for name, policy in policies.items()
        }
        self._actors |= stand_ins or {}
        self._followed = followed
        watched = self._keep_infos or settings.callbacks or config.policy.connectors
        alone = len(slots) == 1 and isinstance(slots[0].simulator, SingleAgentSimulator)
        self._is_solo = alone and not watched

    def episodes(self) -> Iterator[Episode]:
        """Each episode as it ends, until no slot has another to play."""
        if not self._is_solo:
            yield from (episode for episode in self.steps() if episode.is_done())
            return
        played = steps = 0
        while game := self._begin(0, self._slots[0], played, steps):
            self._play_solo(game)
            played += 1
            steps += game.episode.length
            yield game.episode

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
            followed=self._followed,
        )
        reset = partial(slot.simulator.reset, episode.seed)
        time_step = self._heartbeat.watch(episode.id, episode.seed, 0, reset)
        episode.record_observations(time_step.obs, time_step.infos, time_step.masks)
        for agent, info in time_step.infos.items():
            follow(episode, agent, -1, info)
        self.hooks.notify("on_episode_start", episode)
        return _Game(first_seat, slot, episode, episode_spec.rng, time_step, episodes, steps)

    def _play_solo(self, game: _Game) -> None:
        """What `steps` does, for one agent in one simulator that nothing watches meanwhile."""
        episode, heartbeat, (agent,) = game.episode, self._heartbeat, game.time_step.acting
        simulator = cast(SingleAgentSimulator, game.slot.simulator)
        actor = self._actors[episode.policy_for(agent)].solo(episode, game.rng)
        obs = game.time_step.obs[agent]
        mask = game.time_step.masks.get(agent, NO_MASK)
        steps = []
        for step in range(1, _longest(simulator) + 1):
            if mask.size:
                require_choice(mask, agent, episode)
            action = actor.act(obs, mask)
            heartbeat.enter_step(step)
            try:
                obs, mask, reward, terminated, truncated, info = simulator.step(action)
            except SimulatorError as error:
                raise type(error)(error.cause, heartbeat.place()) from error
            heartbeat.leave()
            episode.env_steps = step
            if self._followed:
                follow(episode, agent, step - 1, info)
            if terminated or truncated:
                steps.append((obs, mask, reward, terminated, truncated, info))
                record_all_steps(episode, agent, steps, actor.decisions())
                return self._finish(episode)
            steps.append((obs, mask, reward, False, False, None))  # an info may be large
        raise SimulatorOutputError(UNENDING, place_of(episode))

    def _choose(self, games: Sequence[_Game]) -> list[dict[str, Any]]:
        """For each game, its agents' actions."""
        turns: dict[str, list[Turn]] = {}
        for game in games:
            episode, time_step = game.episode, game.time_step
            for agent in time_step.acting:
                if agent not in time_step.obs:
                    message = f"agent {agent!r} must act, but has no observation."
                    raise SimulatorOutputError(message, place_of(episode))
                seat = game.first_seat + self._places[agent]
                mask = time_step.masks.get(agent)
                turn = Turn(seat, episode, agent, time_step.obs[agent], mask, game.rng)
                turns.setdefault(episode.policy_for(agent), []).append(turn)
        actions: dict[str, dict[str, Any]] = {game.episode.id: {} for game in games}
        for policy_id, policy_turns in turns.items():
            chosen = self._actors[policy_id].act(policy_turns)
            for turn, action in zip(policy_turns, chosen, strict=True):
                actions[turn.episode.id][turn.agent] = action
        return list(actions.values())

    def _finish_step(self, game: _Game) -> None:
        episode, simulator = game.episode, game.slot.simulator
        step = episode.length + 1
        new = self._heartbeat.watch(episode.id, episode.seed, step, simulator.finish_step)
        game.time_step = new
        outcome = new.rewards, new.terminateds, new.truncateds
        episode.record_step(new.obs, *outcome, new.infos, new.masks, over=not new.acting)
        self.hooks.notify("on_episode_step", episode)
        if not new.acting:
            self._finish(episode)
            self.hooks.notify("on_episode_end", episode)
        elif episode.length >= _longest(simulator):
            raise SimulatorOutputError(UNENDING, place_of(episode))

    def _finish(self, episode: Episode) -> None:
        for agent in episode.get_agents():
            self._actors[episode.policy_for(agent)].finish(episode, agent)


def _longest(simulator: Simulator) -> int:
    return MAX_EPISODE_STEPS if simulator.description.time_limited else MAX_STEPS
