"""A calibration as one HTML page, and the files that it leaves."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..report.charts import Series, line_chart, time_axis
from ..report.page import render_page
from ..store.files import save_file
from .calibrating import Calibration
from .cases_file import write_cases

_MOST_SIGNALS, _MOST_STEPS = 12, 400


def save(result: Calibration, out: Path) -> None:
    """The page lies beside the cases. If the simulator cannot follow, it says why."""
    page = render_page("calibration", result=result, charts=[*charts(result)])
    save_file(out.with_suffix(".html"), page.encode())
    if result.follows:
        write_cases(out, result.cases)


def charts(result: Calibration, width: int = 356) -> Iterator[str]:
    """Windows of the part that was held out, one after the other."""
    x_title, unit = time_axis(result.period)
    band = result.band
    for n, name in enumerate(result.signals[:_MOST_SIGNALS]):
        windows = result.held_out.obs[:, 1:], result.before, result.after, band.low, band.high
        logged, before, after, low, high = (
            each[..., n].ravel()[:_MOST_STEPS].tolist() for each in windows
        )
        xs = (unit * np.arange(len(logged))).tolist()

        def points(*columns: list[float], xs: list[float] = xs) -> list:
            return [row for row in zip(xs, *columns, strict=True) if np.isfinite(row).all()]

        for title, simulator in (
            (f"{name}, before", Series(points(before))),
            (
                f"{name}, after, with the band of the cases",
                Series(points(after), points(low, high)),
            ),
        ):
            series = {"simulator": simulator, "log": Series(points(logged))}
            yield line_chart(title, series, x_title=f"{x_title}, held out", width=width)
