"""Episodes in which the simulator failed: skipping some, and saying how to replay the others."""

import logging
from collections.abc import Callable, Sequence
from typing import TypeVar

from ...errors import SimulatorError, UserCodeError, WorkerKilledError
from ...store.results import FailedEpisode

T = TypeVar("T")

logger = logging.getLogger("tqcflow")


def skipping_failures(
    play: Callable[[set[str]], T],
    limit: int,
    playback_command: Callable[[str], str],
    known: Sequence[FailedEpisode] = (),
) -> tuple[T, list[FailedEpisode]]:
    """Call `play` with the ids of the episodes to skip, until no other fails.

    Each try starts over in a new worker, since a failure may leave the simulators in any state.
    """
    failed = list(known)
    while True:
        try:
            return play({each.id for each in failed}), failed
        except (UserCodeError, WorkerKilledError):
            raise
        except SimulatorError as error:
            if not (place := error.place):
                raise
            advice = f"\nReplay it: {playback_command(place.episode)}"
            if len(failed) >= limit:
                if limit:
                    advice += f"\nThat is one more than env.max_failed_episodes ({limit})."
                raise type(error)(error.cause + advice, place) from error
            logger.warning("skipping %s%s", error, advice)
            cause = f"{place.moment}: {error.cause}"
            failed.append(FailedEpisode(id=place.episode, seed=place.seed, cause=cause))
