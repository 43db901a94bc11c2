"""A sheet's column of times, as seconds."""

import logging
from typing import Any

import numpy as np

from ..errors import InputError
from . import clock
from .columns import plain
from .sheet import Sheet

_A_DATE = 1e8  # seconds. A clock with fewer may be a countdown.

logger = logging.getLogger("tqcflow")


class TimeColumn:
    """A query selects `seconds_sql` and `date_sql`, and `seconds` adds those up."""

    def __init__(self, sheet: Sheet, position: int) -> None:
        options = sheet.options
        name = sheet.header[position]
        sheet.clock_position = position
        self.seconds_sql, self.date_sql = clock.clock_sql(
            f"#{position + 1}", bool(options.time_format), options.decimal_comma
        )
        self._unit = clock.unit_of(plain(name) if options.period else "")  # it only matters then

        with sheet.query(f"DISTINCT {self.date_sql} FROM {sheet.rows_sql()}") as result:
            texts = sorted(text for (text,) in result.fetchall() if text)
        try:
            self._dates = clock.read_dates(texts)
        except ValueError as error:
            advice = "" if "time" in options.columns else " If it is no clock: --column time="
            raise InputError(f"{sheet.name}, column {name}: {error}{advice}") from None

        both = f"{self.seconds_sql} AS s, {self.date_sql} AS d"
        with sheet.query(f"{both} FROM {sheet.rows_sql()} LIMIT 100000") as result:
            table = result.to_arrow_table()
        times = self.seconds(table["s"].to_numpy(), table["d"])
        self.newest_first = clock.runs_backwards(times) and bool(np.nanmin(times) > _A_DATE)
        if self.newest_first:
            logger.info("%s has its newest row first, and is read from the bottom.", sheet.name)

    def seconds(self, times: np.ndarray, dates: Any) -> np.ndarray:
        coded = dates.combine_chunks().fill_null("").dictionary_encode()
        seconds = [self._dates.get(text, 0.0) for text in coded.dictionary.to_pylist()]
        return times * self._unit + np.array([*seconds, 0.0])[coded.indices.to_numpy()]
