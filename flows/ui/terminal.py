"""Messages and the progress bar, on stderr."""

import io
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn
from rich.text import Text

# Paths and simulators' output are printed as they are: no markup, colouring or folding.
stderr = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
stdout = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


class _Lossy(io.FileIO):
    """Drops what cannot be written."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data) or len(data)
        except OSError:
            return len(data)


def open_streams(unattended: bool) -> None:
    """Messages are never worth failing for. An `unattended` command also outlives its terminal."""
    # A closed standard stream's number would go to the next file that we open.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    for number, name in (1, "stdout"), (2, "stderr"):
        kind = _Lossy if unattended or name == "stderr" else io.FileIO
        file = io.BufferedWriter(kind(number, "w", closefd=False))
        encoding = getattr(getattr(sys, name), "encoding", None)
        stream = io.TextIOWrapper(file, encoding, "backslashreplace", line_buffering=True)
        setattr(sys, name, stream)
    if unattended and hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)


class _Handler(logging.Handler):
    bar: Progress | None = None

    def emit(self, record: logging.LogRecord) -> None:
        progress = getattr(record, "progress", None)
        if progress and self.bar:
            fields = {"description": f"round {progress.round}", "metrics": progress.metrics()}
            self.bar.update(self.bar.task_ids[0], total=1, completed=progress.fraction, **fields)
        elif record.levelno >= logging.WARNING:
            stderr.print(Text.assemble(("warning: ", "yellow"), record.getMessage()))
        elif record.name == "tqcflow.simulator":
            stderr.print(f"simulator: {record.getMessage()}", style="dim")
        elif record.name != "tqcflow.stage":  # a stage's own metrics are for the Prefect UI
            stderr.print(record.getMessage())


_handler = _Handler()


def show_logs() -> None:
    logger = logging.getLogger("tqcflow")
    logger.addHandler(_handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False


def show_error(message: str) -> None:
    stderr.print(Text.assemble(("error: ", "bold red"), message))


@contextmanager
def progress_bar() -> Iterator[None]:
    """Where stderr is no terminal, each round gets a line instead."""
    if not stderr.is_interactive:
        yield
        return
    columns = (
        TextColumn("{task.description}"),
        BarColumn(24),
        TextColumn("{task.fields[metrics]}"),
    )
    with Progress(SpinnerColumn(), *columns, console=stderr, refresh_per_second=4) as bar:
        bar.add_task("starting", total=None, metrics="")
        _handler.bar = bar
        try:
            yield
        finally:
            _handler.bar = None
