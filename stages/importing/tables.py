"""Parquet and CSV tables, streamed through DuckDB, which works out a CSV's dialect."""

import glob
import logging
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from ..batches.sample_batch import SampleBatch
from ..errors import InputError
from . import cells, clock
from .columns import DONE, LABELS, VECTORS, find_columns, is_header, plain
from .long_tables import long_columns, widen
from .on_change import OnChange
from .resampling import at_period
from .source import CHUNK_VALUES, Options, Recorder

_HEADER_WITHIN = 100  # rows
_NO_DOWNLOADS: Any = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
# Every cell as text and every row as data, so that the reader neither guesses a type nor skips a
# row that it does not like.
_CSV = """read_csv(getvariable('path'), all_varchar = true, header = false, null_padding = true,
    comment = '', parallel = false, hive_partitioning = false)"""
_PARQUET = "read_parquet(getvariable('path'), hive_partitioning = false)"
_MARKS: dict[str, Recorder] = {
    "policy_actions": "tqcflow",
    "weights_seq_no": "RLlib",
    "module_id": "RLlib",
}
_NUMBER = re.compile(r"[\[(\s]*[-+]?[\d.,]+(e[-+]?\d+)?([\s,\])].*)?", re.IGNORECASE | re.DOTALL)
_TOTALS = r"(?i)\s*(grand )?(totals?|sum|summe|gesamt|average|mean)\s*:?\s*"
_FOOT = 5  # rows
_A_DATE = 1e8  # seconds. A clock with fewer may be a countdown.

logger = logging.getLogger("tqcflow")


class Table:
    def __init__(self, path: Path, name: str, options: Options, copy: Path) -> None:
        """A CSV is read from a `copy`, in UTF-8 and with one kind of line end."""
        self.name, self.paths, self._options = name, [path], options
        self._on_change = OnChange(name, only_checked="obs" in options.monitored)

        lines = self._open(path, copy)
        if not is_header(self._header, options.columns) and (long := long_columns(self._header)):
            wide = copy.with_suffix(".wide.csv")
            self._widen(*long, wide)
            columns = options.columns | {"time": ["time"]}
            self._options = options = replace(
                options, columns=columns, encoding="utf-8", time_format=None
            )
            self.name, self._on_change.applies = f"{name}, with a column for each tag", True
            lines = self._open(wide, copy)
        self.recorder: Recorder = next((_MARKS[n] for n in self._header if n in _MARKS), None)
        try:
            self._columns = find_columns(self._header, options.columns, options.monitored)
        except ValueError as error:
            advice = f". {cells.PACKED}" if any(kind.id == "blob" for kind in self._types) else ""
            raise InputError(f"{self.name}: {error}{advice}") from None
        self._widths: dict[int, int] = {}
        self._skip_units(lines[self._above : self._above + 1])
        ending = self._columns.get("terminateds")
        self._done_covers_limits = bool(ending) and plain(self._header[ending[0]]) in DONE
        self._totals = self._find_totals()
        self._newest_first = "time" in self._columns and self._read_clock()
        self._said = False

    def _open(self, path: Path, copy: Path) -> list[list[str]]:
        """Find its header, and return its first lines."""
        self._totals: list[int] = []
        self._dates: dict[str, float] = {}

        self._columns: dict[str, list[int]] = {}
        with path.open("rb") as file:
            self._text = file.read(4) != b"PAR1" and path.suffix.lower() != ".parquet"
        self._from = _CSV if self._text else _PARQUET
        if self._text:
            self._copy_text(path, copy)
        self._path = glob.escape(str((copy if self._text else path).absolute()))
        with self._query(
            f"* FROM {self._from} LIMIT {_HEADER_WITHIN if self._text else 0}"
        ) as result:
            self._types = [column[1] for column in result.description]
            self._header, self._above = [column[0] for column in result.description], 0
            lines = [[(cell or "").strip() for cell in row] for row in result.fetchall()]
            if self._text:
                self._header, self._above = self._find_header(lines)
        return lines

    def _widen(self, time: int, tag: int, value: int, out: Path) -> None:
        self._columns = {"time": [time]}
        self._read_clock()
        (seconds, date), texts = self._clock_sql(), self._texts()
        named = f'{texts[tag]} AS tag, {texts[value]} AS value, "tqcflow.row" AS place'
        with self._query(f"{seconds} AS s, {date} AS d, {named} FROM {self._rows_sql()}") as result:
            batches = (pa.Table.from_batches([x]) for x in result.to_arrow_reader(100_000))
            timed = (
                x.select(["tag", "value", "place"]).append_column(
                    "seconds", [self._seconds(x["s"].to_numpy(), x["d"])]
                )
                for x in batches
            )
            widen(timed, self.name, self._options.period, out)

    def chunks(self, policy: str | None, policies: list[str]) -> Iterator[SampleBatch]:
        chunks, period = self._chunks(policy, policies), self._options.period
        return at_period(chunks, self.name, period) if period else chunks

    def _chunks(self, policy: str | None, policies: list[str]) -> Iterator[SampleBatch]:

        if policy and "policy_id" not in self._columns:
            raise InputError(
                f"{self.name} has no column policy_id, and the run has the policies "
                f"{', '.join(policies)}. Name one with --policy."
            )
        wanted = {
            f"{ours}/{position}": self._cell(position, ours)
            for ours, positions in self._columns.items()
            for position in positions
        }
        for position in self._readings():
            blank = (
                f"{self._texts()[position]} IS NULL" if self._text else f"#{position + 1} IS NULL"
            )
            wanted[f"empty/{position}"] = blank
        if "time" in self._columns:
            wanted["date"] = self._clock_sql()[1]
        named = max(i for i, name in enumerate(self._header) if name) + 1
        wanted["extra"] = f"coalesce({', '.join([*self._texts()[named:], 'NULL'])})"
        selected = ", ".join(f'{cell} AS "{name}"' for name, cell in wanted.items())
        order = 'ORDER BY "tqcflow.row" DESC' if self._newest_first else ""
        self._gaps, self._rows = [], 0
        self._on_change.rewind()

        with self._query(
            f'{selected}, "tqcflow.row" AS "row" FROM {self._rows_sql()} {order}'
        ) as result:
            # An import's chunks become files. A log that is only read needs no large ones.
            waiting, values, most = [], 0, CHUNK_VALUES // (10 if self._options.monitored else 1)
            for batch in result.to_arrow_reader(2048):
                waiting.append(batch)
                if (values := values + batch.nbytes // 8) > most:
                    yield from self._convert(waiting, policy, policies)
                    waiting, values = [], 0
            yield from self._convert(waiting, policy, policies)
        self._report_gaps()

    def fault(self, row: int, column: str, index: int, problem: str) -> InputError:
        if column not in self._columns:
            return InputError(f"{self.name}, row {row}: {problem}")
        owners = [p for p in self._columns[column] for _ in range(self._widths.get(p, 1))]
        return self._fault(row, owners[index], problem)

    def _fault(self, row: int, position: int, problem: str) -> InputError:
        return InputError(f"{self.name}, row {row}, column {self._header[position]}: {problem}")

    @contextmanager
    def _query(self, selection: str) -> Iterator[Any]:
        try:
            with duckdb.connect(config=_NO_DOWNLOADS) as connection:
                connection.execute("SET enable_progress_bar = false")
                connection.execute("SET VARIABLE path = ?", [self._path])
                connection.execute("SET VARIABLE time_format = ?", [self._options.time_format])
                if "time" in self._columns:
                    connection.execute("SET TimeZone = 'UTC'")
                yield connection.sql(f"SELECT {selection}")
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            lines = [line for line in str(error).splitlines() if line.strip()]
            cause = " ".join(line for line in lines[:3] if not line.startswith(("Possible", "The")))
            raise InputError(f"{self.name} cannot be read: {cause[:500]}") from error

    def _copy_text(self, path: Path, copy: Path) -> None:
        try:
            with (
                path.open(encoding=self._options.encoding) as text,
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
        header = next((line for line in lines if is_header(line, self._options.columns)), None)
        header = header or next(filter(long_columns, lines), None)
        if header is None and 2 * sum(map(bool, map(_NUMBER.fullmatch, fullest))) > sum(
            map(bool, fullest)
        ):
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

    def _skip_units(self, below: list[list[str]]) -> None:
        """A row of units under the header has words, and no number, where the numbers belong."""
        places = [p for ours, each in self._columns.items() if ours not in LABELS for p in each]
        texts = [line[place] for line in below for place in places]
        if any(texts) and not any(map(_NUMBER.fullmatch, texts)):
            self._above += 1
            logger.info("%s: row %d is taken for units, and skipped.", self.name, self._above)

    def _texts(self) -> list[str]:
        return [f"nullif(trim(#{i + 1}::VARCHAR), '')" for i in range(len(self._header))]

    def _rows_sql(self, totals: bool = False) -> str:
        """The rows that hold data, each with its number as a last column."""
        numbered = f'(SELECT *, row_number() OVER () AS "tqcflow.row" FROM {self._from})'
        filled = f"coalesce({', '.join(self._texts())}) IS NOT NULL" if self._text else "true"
        left_out = ", ".join(map(str, [0, *([] if totals else self._totals)]))
        wanted = f'"tqcflow.row" > {self._above} AND "tqcflow.row" NOT IN ({left_out})'
        return f"(SELECT * FROM {numbered} WHERE {wanted} AND {filled})"

    def _find_totals(self) -> list[int]:
        """The rows that a spreadsheet adds at the foot."""
        if not self._text:
            return []
        labelled = " OR ".join(f"regexp_full_match({x}, '{_TOTALS}')" for x in self._texts())
        found = f'list("tqcflow.row") FILTER ({labelled}), max("tqcflow.row")'
        with self._query(f"{found} FROM {self._rows_sql(totals=True)}") as result:
            rows, last = result.fetchall()[0]
        if not rows or min(rows) <= max(last - _FOOT, self._above + 1):
            return []
        logger.info("%s: row %d is taken for totals, and skipped.", self.name, min(rows))
        return rows

    def _clock_sql(self) -> tuple[str, str]:
        options = self._options
        cell = f"#{self._columns['time'][0] + 1}"
        return clock.clock_sql(cell, bool(options.time_format), options.decimal_comma)

    def _read_clock(self) -> bool:
        """Work out what its dates mean. Returns whether the newest row comes first."""
        (seconds, date), position = self._clock_sql(), self._columns["time"][0]
        with self._query(f"DISTINCT {date} FROM {self._rows_sql()}") as result:
            texts = sorted(text for (text,) in result.fetchall() if text)
        try:
            self._dates = clock.read_dates(texts)
        except ValueError as error:
            advice = "" if "time" in self._options.columns else " If it is no clock: --column time="
            raise InputError(
                f"{self.name}, column {self._header[position]}: {error}{advice}"
            ) from None
        with self._query(
            f"{seconds} AS s, {date} AS d FROM {self._rows_sql()} LIMIT 100000"
        ) as result:
            table = result.to_arrow_table()
        times = self._seconds(table["s"].to_numpy(), table["d"])
        if backwards := clock.runs_backwards(times) and bool(np.nanmin(times) > _A_DATE):
            logger.info("%s has its newest row first, and is read from the bottom.", self.name)
        return backwards

    def _seconds(self, times: np.ndarray, dates: Any) -> np.ndarray:

        coded = dates.combine_chunks().fill_null("").dictionary_encode()
        seconds = [self._dates.get(text, 0.0) for text in coded.dictionary.to_pylist()]
        # Only beside a period does the unit matter.
        named = plain(self._header[self._columns["time"][0]]) if self._options.period else ""
        return times * clock.unit_of(named) + np.array([*seconds, 0.0])[coded.indices.to_numpy()]

    def _readings(self) -> list[int]:
        """The positions of the columns that a plant measures or sets."""
        kinds = ("obs", "actions", "info_")
        return sorted(
            {p for ours, each in self._columns.items() if ours.startswith(kinds) for p in each}
        )

    def _held(self, table: Any, rows: np.ndarray) -> dict[int, np.ndarray]:
        """The values of those columns. If they are stored on change, empty cells are filled."""
        owners = {p: ours for ours, each in self._columns.items() for p in each}
        values, empty = {}, {}
        for position in self._readings():
            lists = table[f"{owners[position]}/{position}"].combine_chunks()
            values[position] = self._values(lists, position, rows)
            empty[position] = table[f"empty/{position}"].to_numpy()
        return self._on_change.filled(values, empty)

    def _cell(self, position: int, ours: str) -> str:
        """SQL for a label as text, or for anything else as a list of doubles."""
        cell = f"#{position + 1}"
        if ours in LABELS:
            return f"nullif(trim({cell}::VARCHAR), '')"
        if ours == "time":
            return f"[{self._clock_sql()[0]}]"
        try:
            return cells.numbers(cell, self._types[position], self._options.decimal_comma)
        except ValueError as error:
            raise InputError(f"{self.name}, column {self._header[position]}: {error}") from None

    def _convert(
        self, batches: list[Any], policy: str | None, policies: list[str]
    ) -> Iterator[SampleBatch]:
        table = pa.Table.from_batches(batches) if batches else None
        if table and policy:
            position = self._columns["policy_id"][0]
            owners = table[f"policy_id/{position}"].to_numpy()
            if (unknown := ~np.isin(owners.astype(str), policies)).any():
                row = int(unknown.argmax())
                problem = f"{owners[row]} is none of the run's policies, {', '.join(policies)}."
                raise self._fault(table["row"][row].as_py(), position, problem)
            table = table.filter(owners == policy)
        if not table:
            return
        rows = table["row"].to_numpy()
        if (overfull := table["extra"].is_valid().to_numpy()).any():
            row = overfull.argmax()
            raise InputError(f"{self.name}, row {rows[row]}: it has more cells than the header.")
        chunk, gaps = SampleBatch(row=rows), np.zeros(len(rows), bool)
        readings = self._held(table, rows)

        for ours, positions in self._columns.items():
            parts = [table[f"{ours}/{position}"].combine_chunks() for position in positions]
            if ours in LABELS:
                chunk[ours] = parts[0].to_numpy(zero_copy_only=False)
                continue
            values = [
                readings[position] if position in readings else self._values(part, position, rows)
                for position, part in zip(positions, parts, strict=True)
            ]
            for position, part in zip(positions, values, strict=True):
                missing = ~np.isfinite(part).all(axis=1) & ~gaps
                missing &= ours not in self._options.monitored
                self._gaps += [(row, position) for row in rows[missing].tolist()]
                gaps |= missing
            if ours not in VECTORS and values[0].shape[1] != 1:
                raise self._fault(rows[0], positions[0], "it is a list, not one value.")
            chunk[ours] = np.hstack(values) if ours in VECTORS else values[0][:, 0]
        self._rows += len(rows)
        if gaps.all():
            self._report_gaps(hopeless=True)
        if "time" in chunk:
            chunk["time"] = self._seconds(chunk["time"], table["date"])
        if self._done_covers_limits and "truncateds" in chunk:
            chunk["terminateds"] = np.where(chunk["truncateds"] == 1, 0, chunk["terminateds"])
        yield _with_stand_ins(chunk, gaps)

    def _values(self, lists: Any, position: int, rows: np.ndarray) -> np.ndarray:
        """[rows, width], with NaN where a reading is missing."""
        lengths = lists.value_lengths().fill_null(0).to_numpy()
        flat, owners = lists.flatten(), np.repeat(np.arange(len(rows)), lengths)
        if flat.null_count and (
            self._text
            or self._types[position].id == "varchar"
            or position in self._columns.get("time", ())
        ):
            row = rows.item(owners[flat.is_null().to_numpy(zero_copy_only=False)][0])
            raise self._fault(row, position, self._why_unreadable(row, position))
        flat = flat.to_numpy(zero_copy_only=False)
        present = np.bincount(owners, np.isfinite(flat), len(rows)) > 0
        width = int(lengths[present][0]) if present.any() else self._widths.get(position, 1)
        if (ragged := present & (lengths != width)).any():
            i = int(ragged.argmax())
            problem = f"it has {lengths[i]} values, and the rows above have {width}."
            raise self._fault(rows.item(i), position, problem)
        self._widths[position] = width
        values = np.full((len(rows), width), np.nan)
        values[present] = flat[present[owners]].reshape(-1, width)
        return values

    def _report_gaps(self, hopeless: bool = False) -> None:
        """If most rows lack a reading, the column is something else."""
        if not self._gaps:
            return
        row, position = min(self._gaps)
        if hopeless or 2 * len(self._gaps) >= self._rows:
            raise self._fault(row, position, self._why_unreadable(row, position))
        if not self._said:
            first = f"row {row}, column {self._header[position]}"
            logger.info(
                "%s: rows that lack a reading are gaps, and left out: %d, the first at %s.",
                *(self.name, len(self._gaps), first),
            )
        self._said = True

    def _why_unreadable(self, row: int, position: int) -> str:
        cell = f"#{position + 1}::VARCHAR FROM {self._from} LIMIT 1 OFFSET {row - 1}"
        with self._query(cell) as result:
            text = (result.fetchall()[0][0] or "").strip()
        if not text:
            return "it is empty."
        if position in self._columns.get("time", ()):
            wanted = self._options.time_format or "2024-03-01 08:00:00"
            return f"{text[:40]!r} is not a number, or a time like {wanted}. See --time-format."
        problem = f"{text[:40]!r} is not a finite number, or a list of them like [1.5, 2]."
        if re.match(r"\d{4}-\d\d-\d\d|\d+:\d\d", text):
            return f"{problem} A column of times is named with --time."
        if "..." in text:
            return f"{problem} numpy left some out when it printed them: write array.tolist()."
        if "," in text and "[" not in text and not self._options.decimal_comma:
            return f"{problem} If its comma is a decimal mark, pass --decimal-comma."
        return f"{problem} {cells.PACKED}." if len(text) > 40 and "[" not in text else problem


def _with_stand_ins(chunk: SampleBatch, gaps: np.ndarray) -> SampleBatch:
    """A gap keeps its place in its episode. It borrows what it lacks, so that it passes checks."""
    chunk["gap"] = gaps
    before = np.maximum.accumulate(np.where(gaps, gaps.argmin(), np.arange(len(gaps))))
    for name in chunk.keys() - {"row", "gap"} if gaps.any() else ():
        lacking = gaps & ~chunk[name].astype(bool) if name in LABELS else gaps
        chunk[name] = chunk[name][np.where(lacking, before, np.arange(len(gaps)))]
    for name in chunk.keys() & {"terminateds", "truncateds"}:
        chunk[name] = np.where(gaps, 0, chunk[name])
    return chunk
