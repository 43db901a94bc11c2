"""A Parquet or CSV file as rows of cells, through DuckDB, which works out a CSV's dialect."""

import glob
import logging
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from ..errors import InputError
from . import cells
from .columns import is_header
from .long_tables import long_columns
from .source import Options

_HEADER_WITHIN = 100  # rows
_NO_DOWNLOADS: Any = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
# Every cell as text and every row as data, so that the reader neither guesses a type nor skips a
# row that it does not like.
_CSV = """read_csv(getvariable('path'), all_varchar = true, header = false, null_padding = true,
    comment = '', parallel = false, hive_partitioning = false)"""
_PARQUET = "read_parquet(getvariable('path'), hive_partitioning = false)"
_NUMBER = re.compile(r"[\[(\s]*[-+]?[\d.,]+(e[-+]?\d+)?([\s,\])].*)?", re.IGNORECASE | re.DOTALL)
_TOTALS = r"(?i)\s*(grand )?(totals?|sum|summe|gesamt|average|mean)\s*:?\s*"
_FOOT = 5  # rows

logger = logging.getLogger("tqcflow")


@cache
def _database() -> Any:
    """One for all queries, since opening it takes longer than reading a small file."""
    return duckdb.connect(config=_NO_DOWNLOADS | {"enable_external_file_cache": False})


class Sheet:
    """It knows which rows hold data, but not what the columns mean."""

    def __init__(self, path: Path, name: str, options: Options, copy: Path) -> None:
        """A CSV is read from a `copy`, in UTF-8 and with one kind of line end."""
        self.name = name
        self.options = options
        self.clock_position: int | None = None
        self._totals: list[int] = []
        with path.open("rb") as file:
            self.is_text = file.read(4) != b"PAR1" and path.suffix.lower() != ".parquet"
        self._from = _CSV if self.is_text else _PARQUET
        if self.is_text:
            self._copy_text(path, copy)
        self._path = glob.escape(str((copy if self.is_text else path).absolute()))

        first = _HEADER_WITHIN if self.is_text else 0
        with self.query(f"* FROM {self._from} LIMIT {first}") as result:
            self.types = [column[1] for column in result.description]
            self.header = [column[0] for column in result.description]
            self._lines = [[(cell or "").strip() for cell in row] for row in result.fetchall()]
        self._above = 0
        if self.is_text:
            self.header, self._above = self._find_header(self._lines)

    def skip_units_and_totals(self, numeric: list[int]) -> None:
        """A row of units under the header has words, and no number, in the `numeric` columns."""
        below = self._lines[self._above : self._above + 1]
        texts = [line[position] for line in below for position in numeric]
        if any(texts) and not any(map(_NUMBER.fullmatch, texts)):
            self._above += 1
            logger.info("%s: row %d is taken for units, and skipped.", self.name, self._above)
        self._totals = self._find_totals()

    @contextmanager
    def query(self, selection: str) -> Iterator[Any]:
        try:
            with _database().cursor() as connection:
                connection.execute("SET enable_progress_bar = false")
                connection.execute("SET VARIABLE path = ?", [self._path])
                connection.execute("SET VARIABLE time_format = ?", [self.options.time_format])
                if self.clock_position is not None:
                    connection.execute("SET TimeZone = 'UTC'")
                yield connection.sql(f"SELECT {selection}")
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            lines = [line for line in str(error).splitlines() if line.strip()]
            cause = " ".join(line for line in lines[:3] if not line.startswith(("Possible", "The")))
            raise InputError(f"{self.name} cannot be read: {cause[:500]}") from error

    def texts(self) -> list[str]:
        return [f"nullif(trim(#{i + 1}::VARCHAR), '')" for i in range(len(self.header))]

    def rows_sql(self) -> str:
        """The rows that hold data, each with its number as a last column."""
        numbered = f'(SELECT *, row_number() OVER () AS "tqcflow.row" FROM {self._from})'
        filled = f"coalesce({', '.join(self.texts())}) IS NOT NULL" if self.is_text else "true"
        left_out = ", ".join(map(str, [0, *self._totals]))
        wanted = f'"tqcflow.row" > {self._above} AND "tqcflow.row" NOT IN ({left_out})'
        return f"(SELECT * FROM {numbered} WHERE {wanted} AND {filled})"

    def fault(self, row: int, position: int, problem: str) -> InputError:
        return InputError(f"{self.name}, row {row}, column {self.header[position]}: {problem}")

    def why_unreadable(self, row: int, position: int) -> str:
        cell = f"#{position + 1}::VARCHAR FROM {self._from} LIMIT 1 OFFSET {row - 1}"
        with self.query(cell) as result:
            text = (result.fetchall()[0][0] or "").strip()
        if not text:
            return "it is empty."
        if position == self.clock_position:
            wanted = self.options.time_format or "2024-03-01 08:00:00"
            return f"{text[:40]!r} is not a number, or a time like {wanted}. See --time-format."
        problem = f"{text[:40]!r} is not a finite number, or a list of them like [1.5, 2]."
        if re.match(r"\d{4}-\d\d-\d\d|\d+:\d\d", text):
            return f"{problem} A column of times is named with --time."
        if "..." in text:
            return f"{problem} numpy left some out when it printed them: write array.tolist()."
        if "," in text and "[" not in text and not self.options.decimal_comma:
            return f"{problem} If its comma is a decimal mark, pass --decimal-comma."
        return f"{problem} {cells.PACKED}." if len(text) > 40 and "[" not in text else problem

    def _copy_text(self, path: Path, copy: Path) -> None:
        try:
            with (
                path.open(encoding=self.options.encoding) as text,
                copy.open("w", encoding="utf-8") as out,
            ):
                shutil.copyfileobj(text, out)
        except UnicodeError as error:
            raise InputError(
                f"{self.name} cannot be read: {error}. Save it as CSV in UTF-8, or pass --encoding."
            ) from error

    def _find_header(self, lines: list[list[str]]) -> tuple[list[str], int]:
        """The row that has our columns' names. Without one, the fullest, for the message."""
        if not any(map(any, lines)):
            raise InputError(f"{self.name} is empty.")
        fullest = max(lines, key=lambda line: sum(map(bool, line)))
        header = next((line for line in lines if is_header(line, self.options.columns)), None)
        header = header or next(filter(long_columns, lines), None)
        numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in fullest)
        if header is None and 2 * numbers > sum(map(bool, fullest)):
            raise InputError(
                f"{self.name} has no header: its row {lines.index(fullest) + 1} holds numbers. Add "
                "a first row that names the columns, such as obs_0,obs_1,action,reward,terminated."
            )
        if header is None and sum(map(bool, fullest)) == 1 and is_header(fullest[0].split(), {}):
            raise InputError(
                f"{self.name} has spaces between its columns. Save it with commas, as numpy's "
                'savetxt does with delimiter=",".'
            )
        return header or fullest, lines.index(header or fullest) + 1

    def _find_totals(self) -> list[int]:
        """The rows that a spreadsheet adds at the foot."""
        if not self.is_text:
            return []
        labelled = " OR ".join(f"regexp_full_match({x}, '{_TOTALS}')" for x in self.texts())
        found = f'list("tqcflow.row") FILTER ({labelled}), max("tqcflow.row")'
        with self.query(f"{found} FROM {self.rows_sql()}") as result:
            rows, last = result.fetchall()[0]
        if not rows or min(rows) <= max(last - _FOOT, self._above + 1):
            return []
        logger.info("%s: row %d is taken for totals, and skipped.", self.name, min(rows))
        return rows
