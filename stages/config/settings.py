"""Sparse settings: dotted keys with their values, and where each was written."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from inspect import isclass, isfunction
from typing import Any, get_args, get_origin

from pydantic.fields import FieldInfo

from ..errors import InputError
from ..notebook_code import name_for
from .foreign import OURS_FOR
from .model import Config, Plugin, Section
from .rules import fields_of, section_of
from .stored import RETIRED

_TAKE_CODE = (
    "env",
    "env.wrappers",
    "env.policy_mapping",
    "rollout.callbacks",
    "rollout.postprocessors",
    "policy.encoder",
    "policy.bounds",
    "train.terms",
    "evaluate.baseline",
)


@dataclass(frozen=True)
class Setting:
    key: str
    value: Any
    origin: str = ""


def located(origin: str, message: str) -> str:
    return f"{origin}: {message}" if origin else message


def fields() -> dict[str, FieldInfo]:
    """Every section and setting, by dotted key."""
    return fields_of(Config)


def flatten(
    tree: Mapping[Any, Any], origin: Callable[[str], str] = lambda key: "", prefix: str = ""
) -> Iterator[Setting]:
    """The settings in nested or dotted mappings. A key that is no setting is an error."""
    for name, value in tree.items():
        key = f"{prefix}{name}"
        field = fields().get(key)
        if field is None and not _inside_table(key):
            raise InputError(located(origin(key), f"{key} is not a setting.{_suggestion(key)}"))
        if field is None or not section_of(field):
            yield Setting(key, _plain(value, key), origin(key))
        elif isinstance(value, Mapping):
            yield from flatten(value, origin, f"{key}.")
        elif value is not None:  # None is a section left empty
            inner = next(other for other in fields() if other.startswith(f"{key}."))
            message = f"{key} is a section, so it takes settings such as {inner}, not {value!r}."
            raise InputError(located(origin(key), message))


def field_of(key: str) -> str:
    """The setting that a key is or leads into: env.kwargs for env.kwargs.leak."""
    return key if key in fields() else field_of(key.rpartition(".")[0])


def _inside_table(key: str) -> bool:
    """Whether the key leads into a setting whose own keys are the user's, like env.kwargs."""
    return key.startswith(("evaluate.baseline.id", "evaluate.baseline.kwargs")) or any(
        key.startswith(f"{name}.")
        and dict in map(get_origin, (field.annotation, *get_args(field.annotation)))
        for name, field in fields().items()
    )


def _suggestion(key: str) -> str:
    if key in RETIRED:
        return f" Delete it: {RETIRED[key]}."
    last = key.rpartition(".")[2].lower()
    if last in OURS_FOR:
        return f" What Stable-Baselines3 or RLlib calls {last} is {OURS_FOR[last]} here."
    misplaced = [other for other in fields() if other.rpartition(".")[2] == last]
    nearest = (
        get_close_matches(key, misplaced, n=1, cutoff=0)
        or get_close_matches(key.lower(), fields(), n=1, cutoff=0.7)
        or [other for other in fields() if last in other]
        or get_close_matches(key.lower(), fields(), n=1, cutoff=0.5)
    )
    return f" Did you mean {nearest[0]}?" if nearest else ""


def _plain(value: Any, key: str) -> Any:
    """A copy in JSON's types, for the tuples, arrays, dates and classes that Python brings."""
    takes_code = key.removesuffix(".id") in _TAKE_CODE
    if isclass(value) or isfunction(value):
        return _reference(value, takes_code)
    if takes_code and not isinstance(
        value, str | Mapping | Sequence | Section | float | int | None
    ):
        return name_for(value)
    if isinstance(value, Plugin) and not value.kwargs and key == "evaluate.baseline":
        return value.id
    if isinstance(value, Section):
        return value.model_dump()
    if isinstance(value, Mapping):
        return {name: _plain(item, f"{key}.{name}") for name, item in value.items()}
    for_users_code = any(x in key for x in ("kwargs.", ".scenarios.", ".cases.", ".parameters."))
    if for_users_code and (isinstance(value, tuple) or getattr(value, "ndim", 0)):
        warnings.warn(
            f"{key} is of type {type(value).__name__}, but a config holds only JSON, so your code "
            "will get a list. Convert it there, or name a factory function that builds the value.",
            stacklevel=2,
        )
    if isinstance(value, list | tuple):
        return [_plain(item, key) for item in value]
    for method in "tolist", "isoformat", "__fspath__":
        if hasattr(value, method):
            return getattr(value, method)()
    return value


def _reference(code: Any, takes_code: bool) -> str:
    if code.__module__ == "__main__" or "<" in code.__qualname__:
        if takes_code:
            return name_for(code)
        raise InputError(
            f"{code.__qualname__} must be defined at the top of a module other than the script "
            "that is running, because as an argument it is passed on only by its name."
        )
    return f"{code.__module__}:{code.__qualname__}"
