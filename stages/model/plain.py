"""The parts of a model as JSON, so that a checkpoint can describe its own networks."""

from dataclasses import fields
from typing import Any, ClassVar

from ..errors import InputError

_RENAMED = {"amounts": "continuous", "choice": "discrete"}  # fields, as format 2 has them


class Part:
    """The base of the frozen dataclasses in a spec. Each is stored under its class's name."""

    _classes: ClassVar[dict[str, type]] = {}

    def __init_subclass__(cls) -> None:
        Part._classes[cls.__name__] = cls


def to_data(value: Any) -> Any:
    if isinstance(value, tuple):
        return [to_data(item) for item in value]
    if not isinstance(value, Part):
        return value
    part: Any = value
    # Defaults are left out, so that a new field changes no file that does not use it.
    given = (field.name for field in fields(part) if getattr(part, field.name) != field.default)
    return {"type": type(part).__name__} | {name: to_data(getattr(part, name)) for name in given}


def from_data(data: Any) -> Any:
    if isinstance(data, list):
        return tuple(from_data(item) for item in data)
    if not isinstance(data, dict):
        return data
    arguments = {_RENAMED.get(name) or name: from_data(item) for name, item in data.items()}
    kind = arguments.pop("type", None)
    try:
        return Part._classes[kind](**arguments)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"a checkpoint's model has a {kind} that this tqcflow does not know ({error}). "
            "Upgrade tqcflow."
        ) from None
