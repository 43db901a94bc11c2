"""What a simulator prints, passed on to a logger without secrets and without floods."""

import logging
import os
from collections.abc import Sequence
from typing import IO

from ..config.secrets import sanitize

MAX_LINES = 200  # for each call to a worker
_READ = 1 << 20


class Output:
    def __init__(self, pipe: IO[bytes] | None, logger: logging.Logger) -> None:
        self._pipe, self._logger = pipe, logger
        self._partial, self._lines = b"", 0
        if pipe:
            os.set_blocking(pipe.fileno(), False)

    def forward(self, secrets: Sequence[str], last: bool = False) -> None:
        """Log the whole lines that have arrived; at the `last` time of a call, all the rest."""
        if not self._pipe:
            return
        try:
            self._partial += os.read(self._pipe.fileno(), _READ)
        except BlockingIOError:
            if not last:
                return
        *lines, self._partial = self._partial.split(b"\n")
        if self._partial and (last or len(self._partial) > _READ):
            lines = [*lines, self._partial]
            self._partial = b""
        for line in lines[: max(MAX_LINES - self._lines, 0)]:
            self._logger.info("%s", sanitize(os.fsdecode(line), secrets).rstrip())
        self._lines += len(lines)
        if last:
            if self._lines > MAX_LINES:
                self._logger.info("… and %d more lines", self._lines - MAX_LINES)
            self._lines = 0
