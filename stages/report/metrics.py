"""Every figure of every round, for spreadsheets and for TensorBoard."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

from ..config.model import fingerprint
from ..lazy import extra
from .curves import Record


def to_csv(records: Sequence[Record]) -> str:
    """A user's text never begins a cell, so that no spreadsheet takes it for a formula."""
    sink = io.StringIO()
    writer = csv.writer(sink, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["run", "round", "env_steps", "metric", "value"])
    for record in records:
        for number, (steps, figures) in enumerate(
            zip(record.steps, record.figures, strict=True), 1
        ):
            writer.writerows(
                [record.url, number, steps, "/".join(k), x] for k, x in figures.items()
            )
    return sink.getvalue()


def write_tensorboard(records: Sequence[Record], folder: Path) -> None:
    """A folder for each run, whose events replace those of an earlier report."""
    library = extra("tensorboardX", "tensorboard", "--tensorboard")
    for record in records:
        name = re.sub(r"[^\w-]+", "-", record.url.rpartition("/")[2])
        subfolder = folder / f"{name}-{fingerprint(record.url)[:6]}"
        for old in subfolder.glob("events.out.tfevents.*.tqcflow"):
            old.unlink()
        with library.SummaryWriter(str(subfolder), filename_suffix=".tqcflow") as writer:
            for steps, figures in zip(record.steps, record.figures, strict=True):
                for key, value in figures.items():
                    writer.add_scalar("/".join(key), value, steps)
