"""Messages and the progress bar, on stderr."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn
from rich.text import Text

# Paths and simulators' output are printed as they are: no markup, colouring or folding.
stderr = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
stdout = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


class _Handler(logging.Handler):
    bar: Progress | None = None

    def emit(self, record: logging.LogRecord) -> None:
        progress = getattr(record, "progress", None)
        if progress and self.bar:
            fields = {"description": f"round {progress.round}", "figures": progress.figures()}
            self.bar.update(self.bar.task_ids[0], total=1, completed=progress.fraction, **fields)
        elif record.levelno >= logging.WARNING:
            stderr.print(Text.assemble(("warning: ", "yellow"), record.getMessage()))
        elif record.name == "tqcflow.simulator":
            stderr.print(f"simulator: {record.getMessage()}", style="dim")
        elif record.name != "tqcflow.stage":  # a stage's own figures are for the Prefect UI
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
        TextColumn("{task.fields[figures]}"),
    )
    with Progress(SpinnerColumn(), *columns, console=stderr, refresh_per_second=4) as bar:
        bar.add_task("starting", total=None, figures="")
        _handler.bar = bar
        try:
            yield
        finally:
            _handler.bar = None
