"""Reading a column of times: numbers, times of day, and dates however a historian writes them."""

import re
from collections.abc import Collection, Iterable
from datetime import UTC, datetime

import numpy as np
from dateutil import parser

from . import cells

NAMES = re.compile(
    r"(date[_/]?time|time_?stamp|time|zeit(stempel)?|date|datum)(_?[(\[].*|_(m?s|sec|min|h|utc))?"
)
"""Of columns that are a clock, in the form of `columns.plain`."""
_TIME = (
    r"^(.*?)[\s,T]*"  # the date
    r"(\d+):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*([AaPp]\.?[Mm]\.?)?"
    # A zone is left out. Where it changes, that only looks like a gap.
    r"\s*(?:[A-Z]{1,4})?\s*(?:[-+][\d:]{2,5})?$"
)
_NO_YEAR = datetime(2000, 1, 1, tzinfo=UTC)  # a leap year, so that every day exists
_UNITS = {"ms": 1e-3, "min": 60.0, "minutes": 60.0, "h": 3600.0, "hr": 3600.0, "hours": 3600.0}
_ADVICE = "Give its format, as in --time-format '%d/%m/%Y %H:%M:%S'."


def clock_sql(cell: str, time_format: bool, decimal_comma: bool) -> tuple[str, str]:
    """SQL for the seconds that DuckDB can read, and for a date that is left to `read_dates`.

    The seconds are null if the cell cannot be read, and NaN if it is missing. With `time_format`,
    the variable of that name has the format.
    """
    text = f"trim({cell}::VARCHAR)"
    if time_format:
        read = f"epoch(try_strptime({text}, trim(getvariable('time_format'))))"
        missing = rf"{text} IS NULL OR regexp_matches({text}, '^\D*$')"
        return f"coalesce({read}, CASE WHEN {missing} THEN 'nan'::DOUBLE END)", "NULL::VARCHAR"
    # DuckDB would read 01/03/24 as a date in the year 1.
    iso = rf"CASE WHEN regexp_matches({text}, '^\d{{4}}\D') THEN {text} END"
    whole = f"coalesce(epoch(TRY_CAST({iso} AS TIMESTAMPTZ)), {cells.number(text, decimal_comma)})"
    timed = f"regexp_matches({text}, '{_TIME}')"
    parts = range(1, 6)
    date, hour, minute, second, half = (f"regexp_extract({text}, '{_TIME}', {n})" for n in parts)
    of_day = f"""3600 * CASE WHEN {half} = '' THEN {hour}::DOUBLE
            ELSE {hour}::DOUBLE % 12 + 12 * ({half} ILIKE 'p%')::INT END
        + 60 * {minute}::DOUBLE + coalesce(TRY_CAST(replace({second}, ',', '.') AS DOUBLE), 0)"""
    return (
        f"coalesce({whole}, CASE WHEN {timed} THEN {of_day} ELSE 0 END)",
        f"""CASE WHEN {whole} IS NOT NULL THEN NULL
            WHEN {timed} THEN nullif({date}, '') ELSE {text} END""",
    )


def unit_of(name: str) -> float:
    """The seconds in one unit of a clock that holds numbers, from a name such as `time_min`."""
    found = re.search(r"[_(\[]([a-z]+)[)\]]?$", name)
    return _UNITS.get(found[1], 1.0) if found else 1.0


def read_dates(texts: Collection[str]) -> dict[str, float]:
    """Each date's seconds. All of them together must tell whether the day or the month is first."""
    readings = [x for day_first in (True, False) if (x := _read(texts, day_first)) is not None]
    if not readings:
        wrong = next(
            (text for text in texts if not (_read([text], True) or _read([text], False))), None
        )
        if wrong is None:
            raise ValueError(f"some of its dates have the day first, and some the month. {_ADVICE}")
        raise ValueError(f"{wrong[:40]!r} is not a number, a date or a time. {_ADVICE}")
    # Those who write 01.03.2024 put the day first.
    doubtful = [
        x for x in texts if readings[0][x] != readings[-1][x] and not re.search(r"\d\.\s?\d", x)
    ]
    if doubtful:
        raise ValueError(
            f"in {doubtful[0]!r} either the day or the month may come first. {_ADVICE}"
        )
    return readings[0]


def _read(texts: Iterable[str], day_first: bool) -> dict[str, float] | None:
    found = {}
    for text in texts:
        numeric = (
            re.search(r"(?<!\d)(\d\d?)[-./] ?\d\d?(?!\d)", text)
            if not re.match(r"\d{4}", text)
            else None
        )
        if not (numeric or re.match(r"\d{4}\D", text) or re.search(r"[A-Za-z]{3}", text)):
            return None
        try:
            date = parser.parse(
                text, default=_NO_YEAR, dayfirst=day_first and bool(numeric), ignoretz=True
            )
        except (ValueError, OverflowError):
            return None
        if numeric and int(numeric[1]) != (date.day if day_first else date.month):
            return None  # dateutil swaps the two where they do not fit
        found[text] = date.replace(tzinfo=UTC).timestamp()
    return found


def runs_backwards(times: np.ndarray) -> bool:
    steps = np.diff(times[np.isfinite(times)])
    return bool((steps < 0).sum() > (steps > 0).sum())
