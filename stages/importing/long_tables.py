"""A historian's long table of time, tag and value, turned into one with a column for each tag."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from ..errors import InputError
from . import clock
from .columns import plain
from .resampling import refuse_other_unit

_TAG = re.compile(r"_?(tag(_?name)?|name|signal|variable|point(_?name)?|sensor|field|entity_id)")
_VALUE = re.compile(r"_?(value|val|state|reading)")
_SILENT = 60  # periods without a value of any tag, after which the historian was away
_JITTER = 0.1  # of a period


def long_columns(header: Sequence[str]) -> tuple[int, int, int] | None:
    """The positions of the time, the tag and the value, if it is such a table."""
    names = [plain(name).removeprefix("_") for name in header]
    time, tag, value = (
        [n for n, name in enumerate(names) if pattern.fullmatch(name)]
        for pattern in (clock.NAMES, _TAG, _VALUE)
    )
    return (time[0], tag[0], value[0]) if len(time) == len(tag) == len(value) == 1 else None


def widen(readings: Iterable[pa.Table], name: str, period: float | None, out: Path) -> None:
    """`readings` have a `tag`, a `value`, its `place` and `seconds`."""
    with duckdb.connect(config={"temp_directory": str(out.with_suffix(".spill"))}) as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.execute(
            "CREATE TABLE long (tag VARCHAR, value VARCHAR, place BIGINT, seconds DOUBLE)"
        )
        for part in readings:
            connection.from_arrow(part).filter("isfinite(seconds) AND tag NOT NULL").insert_into(
                "long"
            )
        _pivot(connection, name, period, out)


def _pivot(connection: Any, name: str, period: float | None, out: Path) -> None:
    waits = """(SELECT seconds - lag(seconds) OVER (ORDER BY seconds) AS wait
        FROM (SELECT DISTINCT seconds FROM long))"""
    short, usual = connection.sql(
        f"SELECT quantile_disc(wait, [0.1, 0.5]) FROM {waits}"
    ).fetchall()[0][0] or (0, 0)
    if not short:
        raise InputError(f"{name} has values at fewer than two times.")
    if not period and short < (1 - _JITTER) * usual:
        raise InputError(
            f"{name} has its tags at times of their own. Set env.period, the seconds in a step, "
            "so that they can be put into rows."
        )
    if period:
        refuse_other_unit(name, usual, period)
    # A slower log keeps its own interval, and is then refused like any other.
    step = period if period and short < (1 + 2 * _JITTER) * period else usual
    connection.execute(
        """CREATE TABLE cells AS
        SELECT ceil((seconds - (SELECT min(seconds) FROM long)) / $step - $jitter)::BIGINT
            AS _tick, tag, arg_max(value, (seconds, place)) AS value
        FROM long GROUP BY ALL""",
        {"step": step, "jitter": _JITTER},
    )
    connection.execute("CREATE TABLE wide AS PIVOT cells ON tag USING first(value)")
    until = f"CASE WHEN next - n <= {_SILENT} THEN next ELSE n + 1 END"
    steps = f"""SELECT unnest(range(n, {until})) AS _tick

        FROM (SELECT _tick AS n, lead(n) OVER (ORDER BY _tick) AS next FROM wide)"""
    connection.sql(
        f"""SELECT _tick * {step!r}::DOUBLE AS time, * EXCLUDE (_tick)
        FROM ({steps}) LEFT JOIN wide USING (_tick) ORDER BY 1"""
    ).write_csv(str(out))
