"""A sheet's columns as ours, streamed in chunks."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..batches.sample_batch import SampleBatch
from ..errors import InputError
from ..spaces.definitions import Spaces
from . import cells
from .columns import DONE, LABELS, VECTORS, find_columns, is_header, plain
from .long_tables import long_columns, widen
from .on_change import OnChange
from .resampling import at_period
from .sheet import Sheet
from .signal_order import in_signal_order
from .source import CHUNK_VALUES, Options, Recorder
from .time_column import TimeColumn

_MARKS: dict[str, Recorder] = {
    "policy_actions": "tqcflow",
    "weights_seq_no": "RLlib",
    "module_id": "RLlib",
}

logger = logging.getLogger("tqcflow")


class Table:
    def __init__(self, path: Path, name: str, options: Options, copy: Path) -> None:
        """`copy` is a place for temporary files."""
        self.paths = [path]
        self._on_change = OnChange(name, only_checked="obs" in options.monitored)
        sheet = Sheet(path, name, options, copy)
        if not is_header(sheet.header, options.columns) and (long := long_columns(sheet.header)):
            sheet = _widened(sheet, *long, copy)
            self._on_change.applies = True
        self._sheet = sheet
        self.name = sheet.name
        self.recorder: Recorder = next((_MARKS[n] for n in sheet.header if n in _MARKS), None)
        try:
            self._columns = find_columns(sheet.header, sheet.options.columns, options.monitored)
        except ValueError as error:
            advice = f". {cells.PACKED}" if any(kind.id == "blob" for kind in sheet.types) else ""
            raise InputError(f"{self.name}: {error}{advice}") from None
        self._as_given = self._columns
        sheet.skip_units_and_totals(
            [p for ours, each in self._columns.items() if ours not in LABELS for p in each]
        )
        times, ending = self._columns.get("time"), self._columns.get("terminateds")
        self._clock = TimeColumn(sheet, times[0]) if times else None
        self._done_covers_limits = bool(ending) and plain(sheet.header[ending[0]]) in DONE
        self._widths: dict[int, int] = {}
        self._said = False

    def chunks(
        self, spaces: Spaces, policy: str | None, policies: list[str]
    ) -> Iterator[SampleBatch]:
        try:
            self._columns = in_signal_order(self._as_given, self._sheet.header, spaces)
        except ValueError as error:
            raise InputError(f"{self.name}: {error}") from None
        chunks = self._chunks(policy, policies)
        period = self._sheet.options.period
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
                f"{self._sheet.texts()[position]} IS NULL"
                if self._sheet.is_text
                else f"#{position + 1} IS NULL"
            )
            wanted[f"empty/{position}"] = blank
        if self._clock:
            wanted["date"] = self._clock.date_sql
        named = max(i for i, name in enumerate(self._sheet.header) if name) + 1
        wanted["extra"] = f"coalesce({', '.join([*self._sheet.texts()[named:], 'NULL'])})"
        selected = ", ".join(f'{cell} AS "{name}"' for name, cell in wanted.items())
        order = 'ORDER BY "tqcflow.row" DESC' if self._clock and self._clock.newest_first else ""
        self._gaps, self._rows = [], 0
        self._on_change.rewind()

        with self._sheet.query(
            f'{selected}, "tqcflow.row" AS "row" FROM {self._sheet.rows_sql()} {order}'
        ) as result:
            # An import's chunks become files. A log that is only read needs no large ones.
            waiting = []
            values = 0
            most = CHUNK_VALUES // (10 if self._sheet.options.monitored else 1)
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
        return self._sheet.fault(row, owners[index], problem)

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
        if ours == "time" and self._clock:
            return f"[{self._clock.seconds_sql}]"
        try:
            return cells.numbers(
                cell, self._sheet.types[position], self._sheet.options.decimal_comma
            )
        except ValueError as error:
            raise InputError(
                f"{self.name}, column {self._sheet.header[position]}: {error}"
            ) from None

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
                raise self._sheet.fault(table["row"][row].as_py(), position, problem)
            table = table.filter(owners == policy)
        if not table:
            return
        rows = table["row"].to_numpy()
        if (overfull := table["extra"].is_valid().to_numpy()).any():
            row = overfull.argmax()
            raise InputError(f"{self.name}, row {rows[row]}: it has more cells than the header.")
        chunk = SampleBatch(row=rows)
        gaps = np.zeros(len(rows), bool)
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
                missing &= ours not in self._sheet.options.monitored
                self._gaps += [(row, position) for row in rows[missing].tolist()]
                gaps |= missing
            if ours not in VECTORS and values[0].shape[1] != 1:
                raise self._sheet.fault(rows[0], positions[0], "it is a list, not one value.")
            chunk[ours] = np.hstack(values) if ours in VECTORS else values[0][:, 0]
        self._rows += len(rows)
        if gaps.all():
            self._report_gaps(hopeless=True)
        if self._clock:
            chunk["time"] = self._clock.seconds(chunk["time"], table["date"])
        if self._done_covers_limits and "truncateds" in chunk:
            chunk["terminateds"] = np.where(chunk["truncateds"] == 1, 0, chunk["terminateds"])
        yield _with_stand_ins(chunk, gaps)

    def _values(self, lists: Any, position: int, rows: np.ndarray) -> np.ndarray:
        """[rows, width], with NaN where a reading is missing."""
        lengths = lists.value_lengths().fill_null(0).to_numpy()
        flat = lists.flatten()
        owners = np.repeat(np.arange(len(rows)), lengths)
        if flat.null_count and (
            self._sheet.is_text
            or self._sheet.types[position].id == "varchar"
            or position in self._columns.get("time", ())
        ):
            row = rows.item(owners[flat.is_null().to_numpy(zero_copy_only=False)][0])
            raise self._sheet.fault(row, position, self._sheet.why_unreadable(row, position))
        flat = flat.to_numpy(zero_copy_only=False)
        present = np.bincount(owners, np.isfinite(flat), len(rows)) > 0
        width = int(lengths[present][0]) if present.any() else self._widths.get(position, 1)
        if (ragged := present & (lengths != width)).any():
            i = int(ragged.argmax())
            problem = f"it has {lengths[i]} values, and the rows above have {width}."
            raise self._sheet.fault(rows.item(i), position, problem)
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
            raise self._sheet.fault(row, position, self._sheet.why_unreadable(row, position))
        if not self._said:
            first = f"row {row}, column {self._sheet.header[position]}"
            logger.info(
                "%s: rows that lack a reading are gaps, and left out: %d, the first at %s.",
                *(self.name, len(self._gaps), first),
            )
        self._said = True


def _widened(long: Sheet, time: int, tag: int, value: int, copy: Path) -> Sheet:
    """From a table of time, tag and value."""
    clock = TimeColumn(long, time)
    texts = long.texts()
    wide = copy.with_suffix(".wide.csv")
    times = f"{clock.seconds_sql} AS s, {clock.date_sql} AS d"
    named = f'{texts[tag]} AS tag, {texts[value]} AS value, "tqcflow.row" AS place'
    with long.query(f"{times}, {named} FROM {long.rows_sql()}") as result:
        batches = (pa.Table.from_batches([x]) for x in result.to_arrow_reader(100_000))
        timed = (
            x.select(["tag", "value", "place"]).append_column(
                "seconds", [clock.seconds(x["s"].to_numpy(), x["d"])]
            )
            for x in batches
        )
        widen(timed, long.name, long.options.period, wide)
    columns = long.options.columns | {"time": ["time"]}
    options = replace(long.options, columns=columns, encoding="utf-8", time_format=None)
    return Sheet(wide, f"{long.name}, with a column for each tag", options, copy)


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
