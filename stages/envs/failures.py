"""Episodes in which the simulator failed: skipping some, and saying how to replay the others."""

import logging
import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from ..errors import SimulatorError
from ..store.entries import FailedEpisode

T = TypeVar("T")
# How `Heartbeat.place` and `Episode.place` begin a message, which is all that a crash leaves.
_PLACE = re.compile(r"episode (\S+), seed (\d+), (.*)")

logger = logging.getLogger("tqcflow")


def skipping_failures(
    play: Callable[[set[str]], T],
    limit: int,
    replay_command: Callable[[str], str],
    known: Sequence[FailedEpisode] = (),
) -> tuple[T, list[FailedEpisode]]:
    """Call `play` with the ids of the episodes to skip, until no other fails.

    Each try starts over in a new worker, since a failure may leave the simulators in any state.
    """
    failed = list(known)
    while True:
        try:
            return play({each.id for each in failed}), failed
        except SimulatorError as error:
            place = _PLACE.match(str(error))
            # Whoever killed the worker, it says nothing about the episode.
            if place is None or "died of SIGKILL" in place[3]:
                raise
            advice = f"{error}\nReplay it: {replay_command(place[1])}"
            if len(failed) >= limit:
                spent = f"\nThat is one more than env.max_failed_episodes ({limit})." * (limit > 0)
                raise type(error)(advice + spent) from error
            logger.warning("skipping %s", advice)
            failed.append(FailedEpisode(id=place[1], seed=int(place[2]), cause=place[3]))
