"""Playing whole episodes on several simulators side by side. Rollout and evaluation share it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..errors import SimulatorError, SimulatorOutputError
from .episode import Episode
from .heartbeat import Heartbeat
from .players import Player, Turn
from .simulator import Feedback, Simulator

MAX_STEPS = 100_000  # of an episode that has no time limit


class Booking(NamedTuple):
    """An episode to play: its id, the simulator's seed, and the stream for its actions."""

    id: str
    seed: int
    rng: np.random.Generator


@dataclass
class Slot:
    """A simulator, and what it plays next, given the episodes and steps that it has played."""

    number: int
    simulator: Simulator
    book: Callable[[int, int], Booking | None]


@dataclass
class _Game:
    seat: int
    slot: Slot
    episode: Episode
    rng: np.random.Generator
    feedback: Feedback
    episodes_before: int
    steps_before: int


def play(
    slots: Sequence[Slot], players: Mapping[str, Player], heartbeat: Heartbeat
) -> Iterator[Episode]:
    """Each episode as it ends, until no slot books another."""
    return (episode for episode in steps_of(slots, players, heartbeat) if episode.is_done())


def steps_of(
    slots: Sequence[Slot], players: Mapping[str, Player], heartbeat: Heartbeat
) -> Iterator[Episode]:
    """An episode after each of its steps."""
    begun = (_begin(seat, slot, 0, 0, heartbeat) for seat, slot in enumerate(slots))
    games = [game for game in begun if game]
    while games:
        for game, actions in zip(games, _choose(games, players), strict=True):
            game.slot.simulator.start_step(actions)
        going = []
        for game in games:
            _finish_step(game, heartbeat)
            yield game.episode
            if not game.episode.is_done():
                going.append(game)
                continue
            played = game.episodes_before + 1, game.steps_before + game.episode.length
            if following := _begin(game.seat, game.slot, *played, heartbeat):
                going.append(following)
        games = going


def _begin(seat: int, slot: Slot, episodes: int, steps: int, heartbeat: Heartbeat) -> _Game | None:
    booking = slot.book(episodes, steps)
    if booking is None:
        return None
    episode = Episode(booking.id, env_id=slot.number, seed=booking.seed)
    feedback = _watched(heartbeat, episode, 0, slot.simulator.reset, booking.seed)
    episode.record_reset(feedback.obs, feedback.infos)
    return _Game(seat, slot, episode, booking.rng, feedback, episodes, steps)


def _choose(games: Sequence[_Game], players: Mapping[str, Player]) -> list[dict[str, Any]]:
    """For each game, its agents' actions."""
    turns: dict[str, list[Turn]] = {}
    for game in games:
        for agent, obs in game.feedback.obs.items():
            turn = Turn(game.seat, game.episode, agent, obs, game.rng)
            turns.setdefault(game.episode.policy_for(agent), []).append(turn)
    actions: dict[str, dict[str, Any]] = {game.episode.id: {} for game in games}
    for policy_id, own in turns.items():
        for turn, action in zip(own, players[policy_id].act(own), strict=True):
            actions[turn.episode.id][turn.agent] = action
    return list(actions.values())


def _finish_step(game: _Game, heartbeat: Heartbeat) -> None:
    episode, simulator = game.episode, game.slot.simulator
    game.feedback = _watched(heartbeat, episode, episode.length + 1, simulator.finish_step)
    episode.record_step(*game.feedback)
    if episode.length >= MAX_STEPS and not (
        simulator.description.time_limited or episode.is_done()
    ):
        raise SimulatorOutputError(
            f"{heartbeat.place()}: the episode has not ended. Set env.max_episode_steps."
        )


def _watched(
    heartbeat: Heartbeat, episode: Episode, step: int, call: Callable[..., Feedback], *args: Any
) -> Feedback:
    heartbeat.enter(episode.id, episode.seed, step)
    try:
        feedback = call(*args)
    except SimulatorError as error:
        raise type(error)(f"{heartbeat.place()}: {error}") from error
    heartbeat.leave()
    return feedback
