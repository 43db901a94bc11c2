"""Where a worker is, in memory that its parent can read even after a crash or during a hang."""

import mmap
import struct
import time
from collections.abc import Callable
from typing import TypeVar

from ..errors import Place, SimulatorError

T = TypeVar("T")
_CLOSING = -1
_LAYOUT = struct.Struct("dqq96p")  # since when in the simulator (0: not), step, seed, episode id
_STEP = struct.Struct("dq")
_OUTSIDE = bytes(8)
SIZE = _LAYOUT.size


class Heartbeat:
    def __init__(self, descriptor: int = -1) -> None:
        self._memory = mmap.mmap(descriptor, SIZE)

    def enter(self, episode_id: str = "", seed: int = 0, step: int = 0) -> None:
        """A call into the simulator begins. Step 0 is the reset; no episode is its making."""
        _LAYOUT.pack_into(self._memory, 0, time.monotonic(), step, seed, episode_id.encode())

    def enter_step(self, step: int) -> None:
        """`enter`, in the same episode as before."""
        _STEP.pack_into(self._memory, 0, time.monotonic(), step)

    def enter_close(self) -> None:
        self.enter(step=_CLOSING)

    def leave(self) -> None:
        self._memory[:8] = _OUTSIDE

    def watch(self, episode_id: str, seed: int, step: int, call: Callable[[], T]) -> T:
        """Call into the simulator. Its error says where it happened."""
        self.enter(episode_id, seed, step)
        try:
            return call()
        except SimulatorError as error:
            raise type(error)(error.cause, self.place()) from error
        finally:
            self.leave()

    def seconds_inside(self) -> float:
        since = _LAYOUT.unpack(self._memory)[0]
        return time.monotonic() - since if since else 0.0

    def is_closing(self) -> bool:
        return _LAYOUT.unpack(self._memory)[1] == _CLOSING

    def place(self) -> Place | None:
        """Where the worker is, if it is in an episode's call to the simulator."""
        since, step, seed, episode_id = _LAYOUT.unpack(self._memory)
        if not (since and episode_id):
            return None
        return Place(episode_id.decode(errors="replace"), seed, step)

    def close(self) -> None:
        self._memory.close()
