"""Telling one version of the simulator from another."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...config.model import EnvConfig, fingerprint
from ...errors import InputError
from ...source_files import file_hash
from ..adapters.cases import load_cases


def simulator_hash(env: EnvConfig) -> str:
    """A hash of `env.version`, and of what `env.files` and `env.cases` hold on this machine."""
    contents: list[Any] = []
    for name in sorted(env.files):
        root = Path(name).expanduser()
        try:
            for path in sorted(_files_in(root)) if root.is_dir() else [root]:
                contents.append([str(path.relative_to(root)), file_hash(path)])
        except OSError as error:
            raise InputError(f"env.files: cannot read {name}: {error.strerror}.") from error
    if cases := load_cases(env):
        contents.append(vars(cases))
    return fingerprint([env.version, contents])


def _files_in(folder: Path, above: tuple[str, ...] = ()) -> Iterator[Path]:
    """Without hidden files and Python's caches, which differ between equal copies."""
    real = os.path.realpath(folder)
    if real in above:  # a link leads back to a folder that it is in
        return
    for path in folder.iterdir():
        if path.name.startswith((".", "__pycache__")):
            continue
        if path.is_file():
            yield path
        elif path.is_dir():
            yield from _files_in(path, (*above, real))
