"""Workers that are forked from a process that has done their imports, which take most of a short test.

Each is still a fresh process, which has seen no simulator. Commands start theirs in the usual way,
and so do tests that are marked `real_start`.
"""

import gc
import multiprocessing
import os
import subprocess
import sys
from multiprocessing.reduction import DupFd

from tqcflow.stages.workers.main import main

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["forked_workers", "warm_worker"])


class Descriptor(int):
    """It arrives in the new process as a copy, under another number."""

    def __reduce__(self):
        return _detach, (DupFd(int(self)),)


def _detach(duplicate):
    return duplicate.detach()


class Forked:
    """As much of `subprocess.Popen` as a `Worker` uses."""

    def __init__(self, descriptors, capture):
        read, write = os.pipe() if capture else (None, os.dup(1))
        self.stdout = os.fdopen(read, "rb") if capture else None
        arguments = dict(os.environ), *map(Descriptor, (write, *descriptors))
        self._process = FORKS.Process(target=_work, args=arguments)
        self._process.start()
        os.close(write)
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired("a worker", timeout)


def _work(environment, output, *descriptors):
    gc.freeze()  # or a collection would copy every page that it shares with its parent
    os.setsid()

    os.environ.clear()
    os.environ.update(environment)
    for stream in sys.stdout, sys.stderr:
        os.dup2(output, stream.fileno())
        stream.reconfigure(write_through=True, line_buffering=True)
    main(*descriptors)
