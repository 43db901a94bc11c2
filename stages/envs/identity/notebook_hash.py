"""A hash of a notebook's definitions that is the same whenever the same cells are run.

Their pickle will not do: it holds file names, line numbers and random ids.
"""

import hashlib
from collections.abc import Iterator, Mapping
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ...config.model import fingerprint

_PLAIN = (str, bytes, int, float, complex, np.generic, type(None))


class NotebookHash:
    def __init__(self, definitions: Mapping[str, Any]) -> None:
        self.modules: set[str] = set()
        """Those that the definitions use."""
        self._seen: dict[int, Any] = {}
        self.parts = {name: fingerprint(self._describe(x)) for name, x in definitions.items()}

    def _describe(self, value: Any) -> Any:
        if isinstance(value, _PLAIN):
            return repr(value)
        if isinstance(value, np.ndarray) and value.dtype != object:
            return hashlib.sha256(value.tobytes()).hexdigest()
        if isinstance(value, tuple | set | frozenset):
            items = [self._describe(item) for item in value]
            return items if isinstance(value, tuple) else sorted(items, key=str)
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return value.__name__
        if isinstance(value, type | FunctionType) and _is_imported(value):
            self.modules.add(value.__module__)
            return value.__qualname__
        if id(value) in self._seen:
            return "again"
        self._seen[id(value)] = value  # which also keeps its id from being used again
        return [self._describe(part) for part in _parts(value)]


def _is_imported(code: Any) -> bool:
    return code.__module__ not in ("__main__", None) and "<" not in code.__qualname__


def _parts(value: Any) -> list[Any]:
    match value:
        case CodeType():
            return [value.co_code, value.co_names, value.co_consts]
        case FunctionType():
            used = {
                k: value.__globals__[k] for k in _names(value.__code__) if k in value.__globals__
            }
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return [value.__code__, value.__defaults__, value.__kwdefaults__, used, cells]
        case type():
            members = vars(value).items()
            own = {k: x for k, x in members if not k.startswith("__") or callable(x)}
            return [value.__bases__, own]
        case property():
            return [value.fget]
        case staticmethod() | classmethod():
            return [value.__func__]
        case MethodType():
            return [value.__func__, value.__self__]
        case partial():
            return [value.func, value.args, value.keywords]
        case Mapping():
            return [*value.items()]
        case list():
            return value
    state = getattr(value, "__dict__", {})
    if _is_imported(type(value)):  # a library's object also holds caches, and other objects' lists
        state = {k: x for k, x in state.items() if k[0] != "_" and _is_setting(x)}
    return [type(value), state]


def _is_setting(value: Any) -> bool:
    items = value.values() if isinstance(value, Mapping) else value
    return not isinstance(value, Mapping | list) or all(isinstance(x, _PLAIN) for x in items)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
