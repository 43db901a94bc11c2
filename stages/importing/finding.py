"""From the names on a command line to the sources that they stand for."""

import re
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

import fsspec

from ..config.secrets import without_credentials
from ..errors import InputError
from .minari_dataset import MinariDataset, dataset_folder
from .source import Options, Source
from .tables import Table

_NOT_TABLES = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".pkl", ".pickle", ".npy", ".npz")


def find_sources(names: Sequence[str], options: Options, scratch: Path) -> Iterator[Source]:
    """A name is a table, a folder of tables or a Minari dataset, here or at a URL."""
    copies = (scratch / f"copy-{number}.csv" for number in count())
    for number, address in enumerate(names):
        name = without_credentials(address)  # a source's name is logged and stored
        try:
            remote = "://" in address
            path = _fetch(address, scratch / str(number)) if remote else Path(name).expanduser()
            if folder := dataset_folder(path):
                yield MinariDataset(folder, name)
            elif path.is_dir():
                tables = sorted(each for each in path.rglob("*") if _is_table(each, path))
                if not tables:
                    raise InputError(f"{name} holds no Parquet or CSV file, and no Minari dataset.")
                for each in tables:
                    inner = f"{name.rstrip('/')}/{each.relative_to(path)}"
                    yield Table(each, inner, options, next(copies))
            elif path.suffix.lower() in _NOT_TABLES:
                raise InputError(f"{name} is a {path.suffix} file. Save it as CSV or Parquet.")
            else:
                yield Table(path, name, options, next(copies))
        except OSError as error:
            raise InputError(f"{name} cannot be read: {error.strerror or repr(error)}.") from error


def _is_table(path: Path, folder: Path) -> bool:
    """Hidden folders hold copies, such as Jupyter's checkpoints."""
    hidden = any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    return path.suffix.lower() in (".csv", ".parquet") and path.is_file() and not hidden


def _fetch(url: str, folder: Path) -> Path:
    name = without_credentials(url)
    local = folder / (Path(name).name or "table")
    try:
        filesystem, remote = fsspec.url_to_fs(url)
        folder.mkdir()
        if "?" in url:  # `get` would read the query as a pattern
            filesystem.get_file(remote, str(local))
        else:
            filesystem.get(remote, str(local), recursive=True)
    except Exception as error:  # botocore's errors share no base with the others
        cause = re.sub(r"\w+://[^\s'\"]+", lambda found: without_credentials(found[0]), str(error))
        raise InputError(f"{name} cannot be fetched: {type(error).__name__}: {cause}.") from None
    return local
