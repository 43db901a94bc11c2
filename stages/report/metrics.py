"""Every metric of every round, for spreadsheets."""

import csv
import io
from collections.abc import Sequence

from .curves import RunHistory


def to_csv(records: Sequence[RunHistory]) -> str:
    """A user's text never begins a cell, so that no spreadsheet takes it for a formula."""
    sink = io.StringIO()
    writer = csv.writer(sink, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["run", "round", "env_steps", "metric", "value"])
    for record in records:
        for number, (steps, metrics) in enumerate(
            zip(record.steps, record.metrics, strict=True), 1
        ):
            writer.writerows(
                [record.url, number, steps, "/".join(k), x] for k, x in metrics.items()
            )
    return sink.getvalue()
