"""Finding the user's code by name, and reporting its failures with its own frames only."""

import importlib
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from . import notebook_code
from .errors import InputError, Place, TqcflowError, UserCodeError

_OURS = str(Path(__file__).parent)


def import_module(name: str, key: str) -> ModuleType:
    """`key` is the setting that names the module. The working directory is searched last."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return importlib.import_module(name)
    except Exception as error:
        raise InputError(f"{key}: cannot import {name}: {describe(error)}") from error


def find(reference: str, key: str) -> Any:
    """The callable that `module:name` refers to."""
    if reference.startswith(notebook_code.PREFIX):
        return notebook_code.load(reference, key)  # which may also be an instance
    module, _, name = reference.partition(":")
    imported = import_module(module, key)
    try:
        found = reduce(getattr, name.split("."), imported)
    except AttributeError:
        raise InputError(f"{key}: module {module} has nothing named {name}.") from None
    if not callable(found):
        raise InputError(f"{key}: {reference} is not a class or function.")
    return found


def is_imported(reference: str) -> bool:
    """Whether finding it would import nothing that the user has not."""
    if reference.startswith(notebook_code.PREFIX):
        return bool(notebook_code.definitions(f'"{reference}"', ""))
    return sys.modules.get(reference.partition(":")[0]) is not None


@contextmanager
def users_fault(what: str, place: Place | None = None) -> Iterator[None]:
    """Report an exception of the user's own code as theirs."""
    try:
        yield
    except TqcflowError:
        raise
    except Exception as error:
        raise UserCodeError(f"{what} raised {describe(error)}", place) from error


def describe(error: BaseException) -> str:
    """The exception, and below it the frames that are neither ours nor Gymnasium's plumbing."""
    # gymnasium.make raises a simulator's TypeError anew, from its own frame.
    raised = [error.__context__, error] if "was raised from the env" in str(error) else [error]
    frames = [
        frame
        for each in raised
        for frame in traceback.extract_tb(each and each.__traceback__)
        if not frame.filename.startswith((_OURS, "<frozen"))
        and not frame.filename.endswith(_PLUMBING)
    ]
    lines = [f"{type(error).__name__}: {error}\n", *traceback.format_list(frames[-8:])]
    return "".join(lines).rstrip()


_PLUMBING = (
    "contextlib.py",
    "importlib/__init__.py",
    "gymnasium/core.py",
    "gymnasium/envs/registration.py",
    "gymnasium/wrappers/common.py",
)
