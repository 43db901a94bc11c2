"""Where a worker is, in memory that its parent can read even after a crash or during a hang."""

import mmap
import struct
import time

_LAYOUT = struct.Struct("dqq96p")  # since when in the simulator (0: not), step, seed, episode id
SIZE = _LAYOUT.size


class Heartbeat:
    def __init__(self, descriptor: int = -1) -> None:
        self._memory = mmap.mmap(descriptor, SIZE)

    def enter(self, episode_id: str = "", seed: int = 0, step: int = 0) -> None:
        """A call into the simulator begins. Step 0 is the reset; no episode is its making."""
        _LAYOUT.pack_into(self._memory, 0, time.monotonic(), step, seed, episode_id.encode())

    def leave(self) -> None:
        self._memory[:8] = bytes(8)

    def seconds_inside(self) -> float:
        since = _LAYOUT.unpack(self._memory)[0]
        return time.monotonic() - since if since else 0.0

    def place(self) -> str:
        _, step, seed, episode_id = _LAYOUT.unpack(self._memory)
        if not episode_id:
            return "while making the simulator"
        moment = f"step {step}" if step else "reset"
        return f"episode {episode_id.decode(errors='replace')}, seed {seed}, {moment}"

    def close(self) -> None:
        self._memory.close()
