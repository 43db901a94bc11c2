"""Parquet and CSV tables, streamed through DuckDB, which works out a CSV's dialect."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from ..batches.sample_batch import SampleBatch
from ..errors import InputError
from .columns import LABELS, VECTORS, find_columns, is_header
from .source import CHUNK_VALUES, Options, Recorder

_HEADER_WITHIN = 100  # rows
_NO_DOWNLOADS: Any = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
# Every cell as text and every row as data, so that the reader neither guesses a type nor skips a
# row that it does not like.
_CSV = """read_csv(getvariable('path'), encoding = getvariable('encoding'), all_varchar = true,
    header = false, null_padding = true, comment = '', parallel = false,
    hive_partitioning = false)"""
_PARQUET = "read_parquet(getvariable('path'), hive_partitioning = false)"
_MARKS: dict[str, Recorder] = {
    "policy_actions": "tqcflow",
    "weights_seq_no": "RLlib",
    "module_id": "RLlib",
}
_PACKED = (
    "Pickled or packed cells are refused, because unpacking them can run code. Record plain "
    "numbers: in RLlib, offline_data(output_write_episodes=False, output_compress_columns=[])"
)


class Table:
    def __init__(self, path: Path, name: str, options: Options) -> None:
        self.name, self.paths, self._options = name, [path], options
        with path.open("rb") as file:
            self._text = file.read(4) != b"PAR1" and path.suffix.lower() != ".parquet"
        self._from = _CSV if self._text else _PARQUET
        self._variables = {"path": glob.escape(str(path.absolute())), "encoding": options.encoding}
        with self._query(
            f"* FROM {self._from} LIMIT {_HEADER_WITHIN if self._text else 0}"
        ) as result:
            self._types = [column[1] for column in result.description]
            self._header, self._above = [column[0] for column in result.description], 0
            if self._text:
                self._header, self._above = self._find_header(result.fetchall())
        self.recorder: Recorder = next((_MARKS[n] for n in self._header if n in _MARKS), None)
        try:
            self._columns = find_columns(self._header, options.columns)
        except ValueError as error:
            advice = f". {_PACKED}" if any(kind.id == "blob" for kind in self._types) else ""
            raise InputError(f"{name}: {error}{advice}") from None
        self._widths: dict[int, int] = {}

    def chunks(self, policy: str | None, policies: list[str]) -> Iterator[SampleBatch]:
        if policy and "policy_id" not in self._columns:
            raise InputError(
                f"{self.name} has no column policy_id, and the run has the policies "
                f"{', '.join(policies)}. Name one with --policy."
            )
        cells = {
            f"{ours}/{position}": self._cell(position, ours)
            for ours, positions in self._columns.items()
            for position in positions
        }
        everything = [f"nullif(trim(#{i + 1}), '')" for i in range(len(self._header))]
        named = max(i for i, name in enumerate(self._header) if name) + 1
        cells["filled"] = f"coalesce({', '.join(everything)}) IS NOT NULL" if self._text else "true"
        cells["extra"] = f"coalesce({', '.join([*everything[named:], 'NULL'])})"
        selected = ", ".join(f'{cell} AS "{name}"' for name, cell in cells.items())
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
        owners = [p for p in self._columns[column] for _ in range(self._widths.get(p, 1))]
        return self._fault(row, owners[index], problem)

    def _fault(self, row: int, position: int, problem: str) -> InputError:
        return InputError(f"{self.name}, row {row}, column {self._header[position]}: {problem}")

    @contextmanager
    def _query(self, selection: str) -> Iterator[Any]:
        try:
            with duckdb.connect(config=_NO_DOWNLOADS) as connection:
                connection.execute("SET enable_progress_bar = false")
                for name, value in self._variables.items():
                    connection.execute(f"SET VARIABLE {name} = ?", [value])
                yield connection.sql(f"SELECT {selection}")
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            lines = [line for line in str(error).splitlines() if line.strip()]
            cause = " ".join(line for line in lines[:3] if not line.startswith(("Possible", "The")))
            advice = "Save it as CSV in UTF-8, with one kind of line end, or pass --encoding."
            message = f"{self.name} cannot be read: {cause[:500]} {advice if self._text else ''}"
            raise InputError(message.strip()) from error

    def _find_header(self, rows: list[Any]) -> tuple[list[str], int]:
        """The row that has our columns' names. Without one, the fullest, for the message."""
        lines = [[(cell or "").strip() for cell in row] for row in rows]
        if not any(map(any, lines)):
            raise InputError(f"{self.name} is empty.")
        fullest = max(lines, key=lambda line: sum(map(bool, line)))
        header = next((line for line in lines if is_header(line, self._options.columns)), fullest)
        return header, lines.index(header) + 1

    def _cell(self, position: int, ours: str) -> str:
        """SQL for a label as text, or for anything else as a list of doubles."""
        cell = f"#{position + 1}"
        if ours in LABELS:
            return f"nullif(trim({cell}::VARCHAR), '')"
        try:
            return _numbers(cell, self._types[position], self._options.decimal_comma)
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
        problem = f"{text[:40]!r} is not a finite number, or a list of them like [1.5, 2]."
        if "," in text and "[" not in text and not self._options.decimal_comma:
            return f"{problem} If its comma is a decimal mark, pass --decimal-comma."
        return f"{problem} {_PACKED}." if len(text) > 40 and "[" not in text else problem


def _numbers(cell: str, kind: Any, decimal_comma: bool) -> str:
    if kind.id == "blob":
        raise ValueError(f"it holds bytes. {_PACKED}.")
    if kind.id == "struct":  # a Dict observation, whose parts lie in the order of their keys
        parts = sorted((name, i, part) for i, (name, part) in enumerate(kind.children, 1))
        lists = [_numbers(f"struct_extract_at({cell}, {i})", part, False) for _, i, part in parts]
        return f"flatten([{', '.join(lists)}])"
    if kind.id in ("list", "array"):
        while (kind := kind.children[0][1]).id in ("list", "array"):
            cell = f"flatten({cell})"
        return f"TRY_CAST({cell} AS DOUBLE[])"
    if kind.id != "varchar":
        return f"[TRY_CAST({cell} AS DOUBLE)]"
    number = f"translate({cell}, ',.', '.?')" if decimal_comma else cell
    words = "WHEN 'true' THEN 1 WHEN 'yes' THEN 1 WHEN 'false' THEN 0 WHEN 'no' THEN 0"
    return f"""CASE WHEN starts_with(trim({cell}), '[') THEN TRY_CAST({cell} AS DOUBLE[])
        ELSE [coalesce(TRY_CAST({number} AS DOUBLE), CASE lower(trim({cell})) {words} END)] END"""
