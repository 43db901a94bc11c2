"""Hashes of the user's files. In Python's, comments and docstrings do not count."""

import ast
import hashlib
import warnings
from contextlib import suppress
from functools import lru_cache
from pathlib import Path


def file_hash(path: Path) -> str:
    return _hash(path.absolute(), file_stamp(path))


def file_stamp(path: Path) -> tuple[int, ...]:
    """It changes whenever the file does."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_ctime_ns


def parse(path: Path) -> ast.Module | None:
    """None, unless it is a valid Python file."""
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return ast.parse(path.read_bytes()) if path.suffix == ".py" else None


@lru_cache(maxsize=10_000)
def _hash(path: Path, stamp: object) -> str:
    if tree := parse(path):
        return hashlib.sha256(ast.unparse(_WithoutDocstrings().visit(tree)).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node
