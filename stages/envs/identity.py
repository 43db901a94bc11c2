"""Telling one version of the simulator from another."""

import hashlib
from functools import lru_cache
from pathlib import Path

from ..config.model import EnvConfig, fingerprint
from ..errors import InputError


def simulator_hash(env: EnvConfig) -> str:
    """Of `env.version` and the contents of `env.files`, as this machine has them."""
    contents = []
    for name in sorted(env.files):
        root = Path(name).expanduser()
        try:
            for path in _files_in(root) if root.is_dir() else [root]:
                status = path.stat()
                stamp = (status.st_ino, status.st_size, status.st_ctime_ns)
                contents.append([str(path.relative_to(root)), _sha256(path.absolute(), stamp)])
        except OSError as error:
            raise InputError(f"env.files: cannot read {name}: {error.strerror}.") from error
    return fingerprint([env.version, contents])


def _files_in(folder: Path) -> list[Path]:
    """Without hidden files and Python's caches, which differ between equal copies."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.is_file()
        and not any(
            part.startswith((".", "__pycache__")) for part in path.relative_to(folder).parts
        )
    )


@lru_cache(maxsize=10_000)
def _sha256(path: Path, stamp: object) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
