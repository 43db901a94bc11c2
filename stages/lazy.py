"""Loading public names and optional libraries on first use."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

from .errors import InputError


def exporter(package: str, modules: Mapping[str, str]) -> Callable[[str], Any]:
    """A `__getattr__` for `package`, given the relative module that defines each name."""

    def export(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(modules[name], package), name)

    return export


def extra(module: str, name: str, purpose: str) -> Any:
    """A library that comes with the extra of this name."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs {module} ({error}). In tqcflow's clone: pip install '.[{name}]'"
        ) from error
