"""A worker process: it calls what its parent sends, and ends when the parent is gone."""

import contextlib
import fcntl
import os
import signal
import sys
import threading
import traceback
from multiprocessing.connection import Connection

from ..errors import TqcflowError
from .heartbeat import Heartbeat


def main(channel: int, lifeline: int, heartbeat: int) -> None:
    for descriptor in channel, lifeline, heartbeat:
        os.set_inheritable(descriptor, False)  # or the simulator's children would hide our death
    _die_with_parent(lifeline)
    connection = Connection(channel)
    beat = Heartbeat(heartbeat)
    with contextlib.suppress(EOFError, ConnectionError):
        sys.path += connection.recv()  # after ours, so that the user's files shadow no library
        with contextlib.closing(connection.recv()(beat)) as context:
            while True:
                function, arguments = connection.recv()
                try:
                    reply = function(context, *arguments), None
                except TqcflowError as error:
                    reply = None, error
                except Exception:
                    reply = None, RuntimeError(f"in a worker process:\n{traceback.format_exc()}")
                beat.leave()
                connection.send(reply)


def _die_with_parent(lifeline: int) -> None:
    """Nothing is ever written to the lifeline; it only closes."""
    if sys.platform == "linux":
        # SIGIO ends our whole group, even while a hung simulator holds the GIL.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def wait() -> None:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=wait, daemon=True).start()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
