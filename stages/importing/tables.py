"""Parquet and CSV tables, streamed through DuckDB, which works out a CSV's dialect."""

import glob
import logging
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from ..batches.sample_batch import SampleBatch
from ..errors import InputError
from . import cells
from .columns import DONE, LABELS, VECTORS, find_columns, is_header, plain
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
_CLOCKS = ("time", "timestamp", "datetime", "date")

logger = logging.getLogger("tqcflow")


class Table:
    def __init__(self, path: Path, name: str, options: Options, copy: Path) -> None:
        """A CSV is read from a `copy`, in UTF-8 and with one kind of line end."""
        self.name, self.paths, self._options = name, [path], options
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
        self.recorder: Recorder = next((_MARKS[n] for n in self._header if n in _MARKS), None)
        try:
            self._columns = find_columns(self._header, options.columns)
        except ValueError as error:
            advice = f". {cells.PACKED}" if any(kind.id == "blob" for kind in self._types) else ""
            raise InputError(f"{name}: {error}{advice}") from None
        self._widths: dict[int, int] = {}
        self._skip_units(lines[self._above : self._above + 1])
        ending = self._columns.get("terminateds")
        self._done_covers_limits = bool(ending) and plain(self._header[ending[0]]) in DONE
        clock = next((each for each in self._header if plain(each) in _CLOCKS), None)
        if clock and not {"time", "new_obs", "t"} & self._columns.keys():
            logger.warning(
                "%s: each row is joined to the next, whatever its column %s says. For a gap to end "
                "an episode, pass --time.",
                *(name, clock),
            )

    def chunks(self, policy: str | None, policies: list[str]) -> Iterator[SampleBatch]:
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
        everything = [f"nullif(trim(#{i + 1}), '')" for i in range(len(self._header))]
        named = max(i for i, name in enumerate(self._header) if name) + 1
        wanted["filled"] = (
            f"coalesce({', '.join(everything)}) IS NOT NULL" if self._text else "true"
        )
        wanted["extra"] = f"coalesce({', '.join([*everything[named:], 'NULL'])})"
        selected = ", ".join(f'{cell} AS "{name}"' for name, cell in wanted.items())
        with self._query(f"{selected} FROM {self._from} OFFSET {self._above}") as result:
            first, waiting, values = self._above + 1, [], 0
            for batch in result.to_arrow_reader(2048):
                rows = pa.array(np.arange(first, first + len(batch)))
                first += len(batch)
                waiting.append(batch.append_column("row", rows).filter(batch["filled"]))
                values += waiting[-1].nbytes // 8
                if values > CHUNK_VALUES:
                    yield from self._convert(waiting, policy, policies)
                    waiting, values = [], 0
            yield from self._convert(waiting, policy, policies)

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
                if "time" in self._options.columns:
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

    def _cell(self, position: int, ours: str) -> str:
        """SQL for a label as text, or for anything else as a list of doubles."""
        cell = f"#{position + 1}"
        if ours in LABELS:
            return f"nullif(trim({cell}::VARCHAR), '')"
        if ours == "time":
            return cells.seconds(cell, self._options.decimal_comma)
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
        chunk = SampleBatch(row=rows)
        for ours, positions in self._columns.items():
            parts = [table[f"{ours}/{position}"].combine_chunks() for position in positions]
            if ours in LABELS:
                chunk[ours] = parts[0].to_numpy(zero_copy_only=False)
                continue
            values = np.hstack([*map(self._values, parts, positions, [rows] * len(parts))])
            if ours not in VECTORS and values.shape[1] != 1:
                raise self._fault(rows[0], positions[0], "it is a list, not one value.")
            chunk[ours] = values if ours in VECTORS else values[:, 0]
        if self._done_covers_limits and "truncateds" in chunk:
            chunk["terminateds"] = np.where(chunk["truncateds"] == 1, 0, chunk["terminateds"])
        yield chunk

    def _values(self, lists: Any, position: int, rows: np.ndarray) -> np.ndarray:
        lengths = lists.value_lengths().fill_null(0).to_numpy()
        flat, width = lists.flatten().to_numpy(zero_copy_only=False), int(lengths[0])
        unreadable = lengths == 0
        unreadable[np.repeat(np.arange(len(rows)), lengths)[~np.isfinite(flat)]] = True
        if unreadable.any():
            row = rows[unreadable][0]
            raise self._fault(row, position, self._why_unreadable(row, position))
        if (ragged := lengths != width).any():
            i = int(ragged.argmax())
            problem = f"it has {lengths[i]} values, and the rows above have {width}."
            raise self._fault(rows.item(i), position, problem)
        self._widths[position] = width
        return flat.reshape(-1, width)

    def _why_unreadable(self, row: int, position: int) -> str:
        cell = f"#{position + 1}::VARCHAR FROM {self._from} LIMIT 1 OFFSET {row - 1}"
        with self._query(cell) as result:
            text = (result.fetchall()[0][0] or "").strip()
        if not text:
            return "it is empty."
        if position in self._columns.get("time", ()):
            return f"{text[:40]!r} is not a number, or a time like 2024-03-01 08:00:00."
        problem = f"{text[:40]!r} is not a finite number, or a list of them like [1.5, 2]."
        if re.match(r"\d{4}-\d\d-\d\d|\d+:\d\d", text):
            return f"{problem} A column of times is named with --time."
        if "..." in text:
            return f"{problem} numpy left some out when it printed them: write array.tolist()."
        if "," in text and "[" not in text and not self._options.decimal_comma:
            return f"{problem} If its comma is a decimal mark, pass --decimal-comma."
        return f"{problem} {cells.PACKED}." if len(text) > 40 and "[" not in text else problem
