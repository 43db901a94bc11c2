"""Telling one version of the simulator from another."""

import hashlib
import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from ..config.model import EnvConfig, fingerprint
from ..errors import InputError


def simulator_hash(env: EnvConfig) -> str:
    """A hash of `env.version` and of the contents of `env.files` on this machine."""
    contents = []
    for name in sorted(env.files):
        root = Path(name).expanduser()
        try:
            for path in sorted(_files_in(root, env.follow_symlinks)) if root.is_dir() else [root]:
                status = path.stat()
                stamp = (status.st_ino, status.st_size, status.st_ctime_ns)
                contents.append([str(path.relative_to(root)), _sha256(path.absolute(), stamp)])
        except OSError as error:
            raise InputError(f"env.files: cannot read {name}: {error.strerror}.") from error
    return fingerprint([env.version, contents])


def unwatched_links(env: EnvConfig) -> list[str]:
    """The folders of `env.files` in which a change would be missed, because it follows no links."""
    folders = [] if env.follow_symlinks else [Path(name).expanduser() for name in env.files]
    return [
        str(folder)
        for folder in folders
        if folder.is_dir() and {*_files_in(folder, True)} != {*_files_in(folder, False)}
    ]


def _files_in(folder: Path, follow_links: bool, above: tuple[str, ...] = ()) -> Iterator[Path]:
    """Without hidden files and Python's caches, which differ between equal copies."""
    real = os.path.realpath(folder)
    if real in above:  # a link leads back to a folder that it is in
        return
    for path in folder.iterdir():
        if path.name.startswith((".", "__pycache__")):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and (follow_links or not path.is_symlink()):
            yield from _files_in(path, follow_links, (*above, real))


@lru_cache(maxsize=10_000)
def _sha256(path: Path, stamp: object) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
