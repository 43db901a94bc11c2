"""Every figure of every round, for spreadsheets."""

import csv
import io
from collections.abc import Sequence

from .curves import History


def to_csv(records: Sequence[History]) -> str:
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
