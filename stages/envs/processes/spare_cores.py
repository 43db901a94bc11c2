"""Playing a score's episodes on the cores that would otherwise be idle.

Each spare core has a pool of workers of its own. They only save time: whatever goes wrong while
they help, they are ended for good, and the episodes are played again without them.
"""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextvars import copy_context
from typing import Any, Protocol, TypeVar

# Seconds of playing.
_WORTH_STARTING, _WORTH_SHARING, _WORTH_A_CALL = 0.5, 0.05, 0.02
_PATIENCE = 30.0  # for a second instance to be made. It may be waiting for our own licence.

T = TypeVar("T")
Play = Callable[[Any, range], T]
"""Plays these episodes with this pool."""

logger = logging.getLogger("tqcflow.stage")


class Pool(Protocol):
    def close(self) -> None: ...


class SpareCores:
    """It serves one caller at a time."""

    def __init__(self, make_pool: Callable[[], Pool]) -> None:
        self._make_pool, self._pools = make_pool, []
        self._trusted: set[tuple[Pool, str]] = set()
        self._seconds_each: dict[str, float] = {}
        self._seconds_played, self._failed, self._interrupted = 0.0, False, False

    def spread(self, play: Play[T], own: Pool, numbers: range, kind: str, spare: int) -> list[T]:
        """Results in the order of their episodes. `kind` names the simulator and its arguments."""

        def alone(stretch: range) -> T:
            began = time.perf_counter()
            result = play(own, stretch)
            seconds = time.perf_counter() - began
            self._seconds_played += seconds
            self._seconds_each[kind] = seconds / max(len(stretch), 1)
            return result

        results, self._interrupted = [], False
        if kind not in self._seconds_each and len(numbers) > 4:  # the first may include a start
            results = [alone(numbers[:1]), alone(numbers[1:2])]
            numbers = numbers[2:]
        expected = self._seconds_each.get(kind, 0) * len(numbers)
        worth_it = expected > max(_WORTH_SHARING, _WORTH_STARTING - self._seconds_played)
        if self._failed or not (spare and worth_it and len(numbers) > 2):
            return [*results, alone(numbers)]

        first = alone(numbers[:1])  # so a simulator that opens only once is ours
        share = _Share(
            play, numbers, first, spare + 1, int(_WORTH_A_CALL * len(numbers) / expected)
        )
        try:
            return [*results, *self._together(share, own, kind, spare)]
        except Exception as error:
            if self._interrupted:
                raise
            logger.info("Scoring goes on in one process: %s", str(error).partition("\n")[0])
            self._failed = True
            return [*results, first, alone(numbers[1:])]

    def give_way(self) -> bool:
        """End them for good, since they may hold the licences. Returns whether there were any."""
        had_any = bool(self._pools)
        self._failed |= had_any
        self.close()
        return had_any

    def interrupt(self) -> None:
        self._interrupted = True
        self.close()

    def close(self) -> None:
        pools, self._pools, self._trusted = self._pools, [], set()
        for pool in pools:
            pool.close()

    def _together(self, share: "_Share", own: Pool, kind: str, spare: int) -> list[Any]:
        self._pools += [self._make_pool() for _ in range(spare - len(self._pools))]
        pools = self._pools[:spare]
        trusted = self._trusted
        began = time.monotonic()

        def assist(pool: Pool) -> None:
            if (pool, kind) not in trusted:
                share.repeat_first(pool)
                trusted.add((pool, kind))
            share.play_rest(pool)

        with ThreadPoolExecutor(spare) as threads:
            helpers = [threads.submit(copy_context().run, assist, pool) for pool in pools]
            try:
                share.play_rest(own)
                deadline = time.monotonic() + max(_PATIENCE, time.monotonic() - began)
                # The trial of a new instance shows something only if ours plays meanwhile.
                while any(
                    (x, kind) not in trusted and not y.done()
                    for x, y in zip(pools, helpers, strict=True)
                ):
                    share.repeat_first(own)
                    if time.monotonic() > deadline:
                        raise TimeoutError("a second instance of the simulator did not answer.")
                for helper in wait(helpers, return_when=FIRST_EXCEPTION).done:
                    helper.result()
            except BaseException:
                self.close()
                raise
        return [result for _, result in sorted(share.results.items())]


class _Share:
    """Episodes that several threads take in turn, in ever shorter stretches."""

    def __init__(
        self, play: Play[Any], numbers: range, first: Any, takers: int, least: int
    ) -> None:
        self._play = play
        self._first = numbers[:1]
        self._left = numbers[1:]
        self._takers = takers
        self._least = max(least, 1)
        self._lock = threading.Lock()
        self.results = {numbers.start: first}

    def repeat_first(self, pool: Pool) -> None:
        """Two instances may share a file or a device, and an episode may affect the next."""
        if self._play(pool, self._first) != self.results[self._first.start]:
            raise RuntimeError("the same seed gave another episode beside a second instance.")

    def play_rest(self, pool: Pool) -> None:
        while stretch := self._take():
            self.results[stretch.start] = self._play(pool, stretch)

    def _take(self) -> range:
        with self._lock:
            size = max(len(self._left) // (2 * self._takers), self._least)
            taken, self._left = self._left[:size], self._left[size:]
            return taken
