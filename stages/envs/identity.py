"""Telling one version of the simulator from another."""

import ast
import hashlib
import os
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from ..config.model import EnvConfig, fingerprint
from ..errors import InputError


def simulator_hash(env: EnvConfig, by_bytes: bool = False) -> str:
    """A hash of `env.version` and of the contents of `env.files` on this machine.

    Python's comments do not count, as they did in the hashes of formats 1 and 2: `by_bytes`.
    """
    contents = []
    for name in sorted(env.files):
        root = Path(name).expanduser()
        try:
            for path in sorted(_files_in(root)) if root.is_dir() else [root]:
                contents.append([str(path.relative_to(root)), file_hash(path, by_bytes)])
        except OSError as error:
            raise InputError(f"env.files: cannot read {name}: {error.strerror}.") from error
    return fingerprint([env.version, contents])


def file_hash(path: Path, by_bytes: bool = False) -> str:
    return _hash(path.absolute(), file_stamp(path), by_bytes)


def file_stamp(path: Path) -> tuple[int, ...]:
    """It changes whenever the file does."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_ctime_ns


def parse(path: Path) -> ast.Module | None:
    """None, unless it is a valid Python file."""
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return ast.parse(path.read_bytes()) if path.suffix == ".py" else None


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


@lru_cache(maxsize=10_000)
def _hash(path: Path, stamp: object, by_bytes: bool) -> str:
    if tree := None if by_bytes else parse(path):
        return hashlib.sha256(ast.unparse(_WithoutDocstrings().visit(tree)).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node
