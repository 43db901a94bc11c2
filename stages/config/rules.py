"""The rules that a setting carries in its annotation, and finding the settings that have one."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo


class Rule(Enum):
    FIXED = auto()
    """A run's tensors or rows depend on it, so it cannot change once the run has started."""
    NO_EFFECT = auto()
    """It cannot change a round's result."""
    SIMULATOR = auto()
    """Changing it changes the simulator, so `env.on_change` applies."""
    JUDGES = auto()
    """Changing it makes the promoted round be judged again."""


FIXED, NO_EFFECT, SIMULATOR, JUDGES = Rule


@dataclass(frozen=True)
class ReadBy:
    """The stages that a setting or section is meant for, in the order in which they run."""

    stages: tuple[str, ...]


def section_of(field: FieldInfo) -> type[BaseModel] | None:
    kind = field.annotation
    return kind if isinstance(kind, type) and issubclass(kind, BaseModel) else None


@cache
def fields_of(section: type[BaseModel], prefix: str = "") -> dict[str, FieldInfo]:
    """Every section and setting, by dotted key."""
    found = {}
    for name, field in section.model_fields.items():
        found[prefix + name] = field
        if inner := section_of(field):
            found |= fields_of(inner, f"{prefix}{name}.")
    return found


@cache
def marked(section: type[BaseModel], rule: Rule | type) -> dict[str, Any]:
    """The keys that carry this rule, or a rule of this class, each with what it carries."""
    return {
        key: mark
        for key, field in fields_of(section).items()
        for mark in field.metadata
        if mark is rule or type(mark) is rule
    }


def locate(tree: dict[str, Any], key: str) -> tuple[dict[str, Any], str]:
    """The table in a nested config that holds a dotted key, and the key's name in it."""
    *parents, name = key.split(".")
    for parent in parents:
        tree = tree.setdefault(parent, {})
    return tree, name
