"""`env.cases`: rows of arguments, kept apart for training, picking a round, and testing it."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from ...config.corners import corner_names
from ...config.model import Config, EnvConfig, fingerprint
from ...errors import InputError
from ...seeds import episode_number, generator, purpose
from ...source_files import file_stamp

Case = dict[str, Any]

USES = ("train", "select", "test")
_FOR_SELECT, _FOR_TEST = 0.2, 0.3
_WHOLE = re.compile(r"[+-]?(0|[1-9]\d*)")
_NUMBER = re.compile(r"[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_MISSING = re.compile(r"|nan|#?n/a|#\w+[!?]|#div/0!", re.IGNORECASE)
_WITH_COMMA = re.compile(r"[+-]?[\d.]*\d,[\d,.]+([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Cases:
    train: list[Case]
    select: list[Case]
    test: list[Case]

    @property
    def arguments(self) -> list[str]:
        return sorted(self.train[0])

    def of_seed(self, run_seed: int, seed: int) -> Case:
        """Scored episodes go through their cases in a fixed order, which is not the file's."""
        use, number = purpose(seed), episode_number(seed)
        if use == "held-out":  # from the other end, so that it meets other cases than the score
            use, number = "select", -1 - number
        cases = getattr(self, use)
        return cases[_order(run_seed, len(cases))[number % len(cases)]]


def load_cases(env: EnvConfig) -> Cases | None:
    if not env.cases:
        return None
    if isinstance(env.cases, list):
        return _split({f"row {n}": row for n, row in enumerate(env.cases, 1)}, "env.cases")
    path = Path(env.cases).expanduser().absolute()
    try:
        return _from_file(path, file_stamp(path), f"env.cases {env.cases}")
    except OSError as error:
        raise InputError(f"env.cases: cannot read {env.cases}: {error.strerror}.") from error


def corners_of(config: Config) -> list[str]:
    """Those that are judged: only a limit on single episodes must hold there."""
    if not any(limit.is_a_rate(name) for name, limit in config.evaluate.limits.items()):
        return []
    cases = load_cases(config.env)
    fixed = cases.arguments if cases else ()
    return corner_names({k: ends for k, ends in config.env.randomize.items() if k not in fixed})


@lru_cache(16)
def _order(run_seed: int, count: int) -> list[int]:
    return generator(run_seed, "cases").permutation(count).tolist()


@lru_cache(4)
def _from_file(path: Path, stamp: object, name: str) -> Cases:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
        header = next((line for line in lines if line.strip()), "")
        reader = csv.reader(lines, delimiter=max(",;\t", key=header.count), skipinitialspace=True)
        numbered = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except (UnicodeError, csv.Error) as error:
        raise InputError(f"{name} cannot be read ({error}). Save it as CSV in UTF-8.") from error
    table = {line: cells for line, cells in numbered if any(cells)}
    if len(table) < 2:
        raise InputError(f"{name} needs a line of names, and a line for each case.")
    names = table.pop(min(table))
    rows: dict[str, Case] = {f"line {line}": {} for line in table}
    for key, cells in _columns(names, table, name):
        for row, value in zip(rows.values(), _typed(cells, f"{name}: column {key}"), strict=True):
            row[key] = value
    return _split(rows, name)


def _columns(
    names: list[str], table: dict[int, list[str]], name: str
) -> Iterator[tuple[str, list[str]]]:
    for place in range(max(map(len, [names, *table.values()]))):
        key = names[place] if place < len(names) else ""
        cells = {line: row[place] if place < len(row) else "" for line, row in table.items()}
        if not key and not any(cells.values()):  # spreadsheets save such columns
            continue
        if not key or names.count(key) > 1:
            raise InputError(
                f"{name}: column {place + 1} has values, but no name of its own. The first line "
                "must hold the names, with no title above it."
            )
        for line, cell in cells.items():
            if _MISSING.fullmatch(cell):
                raise InputError(f"{name}: line {line} has no value for {key}.")
            if _WITH_COMMA.fullmatch(cell):
                raise InputError(
                    f"{name}: line {line} has {cell} for {key}. Write numbers with a decimal "
                    "point, and without commas."
                )
        yield "use" if key.lower() == "use" else key, [*cells.values()]


def _typed(cells: list[str], name: str) -> list[Any]:
    """A column has one type. A label such as 007 stays text."""
    plain = [unicodedata.normalize("NFKC", cell).replace("−", "-") for cell in cells]
    if all(map(_WHOLE.fullmatch, plain)):
        return [int(cell) for cell in plain]
    others = [cell for cell in plain if not _NUMBER.fullmatch(cell)]
    if not others:
        return [float(cell) for cell in plain]
    if 2 * len(others) < len(cells) and not all(map(str.isdigit, others)):
        raise InputError(f"{name} holds numbers, and also {others[0]!r}.")

    if all(cell.lower() in ("true", "false") for cell in cells):
        return [cell.lower() == "true" for cell in cells]
    return cells


def _split(rows: dict[str, Case], name: str) -> Cases:
    """`rows` are by what a message calls them."""
    first = next(iter(rows.values()))
    for place, row in rows.items():
        if odd := row.keys() ^ first.keys():
            raise InputError(
                f"{name}: {place} and the first row differ in {', '.join(sorted(odd))}."
            )
    if not first.keys() - {"use"}:
        raise InputError(f"{name} has no argument for the simulator.")
    uses = (
        [str(row["use"]).lower() for row in rows.values()] if "use" in first else _uses(len(rows))
    )
    found: dict[str, list[Case]] = {use: [] for use in USES}
    seen: dict[str, tuple[str, str]] = {}
    for (place, row), use in zip(rows.items(), uses, strict=True):
        if use not in USES:
            raise InputError(f"{name}: {place} has the use {use!r}. It is train, select or test.")
        case = {key: value for key, value in row.items() if key != "use"}
        other, its_use = seen.setdefault(fingerprint(case), (place, use))
        if other != place and {use, its_use} != {"train"}:
            raise InputError(
                f"{name}: {place} ({use}) repeats {other} ({its_use}). Only train cases may "
                "repeat, since a case that was seen before is no fresh evidence."
            )
        found[use].append(case)
    if empty := [use for use in USES if not found[use]]:
        raise InputError(f"{name} has no {empty[0]} case. It needs train, select and test cases.")
    return Cases(**found)


def _uses(count: int) -> list[str]:
    """In order, so that of a time series the future is tested."""
    select = max(round(_FOR_SELECT * count), 1)
    test = max(round(_FOR_TEST * count), 1)
    return (["train"] * (count - select - test) + ["select"] * select + ["test"] * test)[:count]
