"""What a user has given, as opposed to what the defaults, the recipe and the preset fill in."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

from pydantic import PrivateAttr, ValidationError, model_serializer

from .files import read_source
from .model import Config, Plugin, Section
from .presets import built_in
from .rules import locate, section_of
from .settings import Setting, fields, flatten


class PartialConfig(Config):
    """Its attributes show the values that a new run gets. As JSON, it holds only what was given."""

    _built_in: dict[str, Any] = PrivateAttr({})

    def model_post_init(self, context: Any) -> None:
        self._show_built_in()

    @model_serializer(mode="wrap", when_used="json")
    def _only_given(self, serialize: Any):  # noqa: ANN202 (pydantic would take it for the schema)
        whole, given = serialize(self), {}
        for key, _ in self._given():
            (source, name), (target, _) = locate(whole, key), locate(given, key)
            target.update({name: source[name]} if name in source else {})
        return given

    def _given(self) -> Iterator[tuple[str, Any]]:
        """The keys that were set, or changed in place."""
        for key, field in fields().items():
            section, name = self._holder(key)
            value = getattr(section, name)
            usual = self._built_in.get(key, field.default)
            was_set = name in section.model_fields_set
            if not section_of(field) and (was_set or value != usual):
                yield key, value

    def _show_built_in(self) -> None:
        given = dict(self._given())
        outdated = self._built_in
        self._built_in = built_in(given)
        for key in (outdated.keys() | self._built_in.keys()) - given.keys():
            section, name = self._holder(key)
            # Past pydantic, which would count it as given.
            vars(section)[name] = copy.copy(self._built_in.get(key, fields()[key].default))

    def _holder(self, key: str) -> tuple[Section, str]:
        path, _, name = key.rpartition(".")
        return attrgetter(path)(self) if path else self, name

    def _apply(self, settings: list[Setting]) -> Self:
        for setting in settings:
            *parents, name = setting.key.split(".")
            holder: Any = self
            for parent in parents:
                if isinstance(holder, Section):
                    inner = getattr(holder, parent)
                    inner = inner.model_dump() if isinstance(inner, Plugin) else inner

                    setattr(holder, parent, {} if inner is None else inner)
                    holder = getattr(holder, parent)
                else:
                    holder = holder.setdefault(parent, {})
            if isinstance(holder, Section):
                setattr(holder, name, setting.value)
                with suppress(ValidationError):  # `validate` reports it, with all the others
                    holder.__pydantic_validator__.validate_assignment(holder, name, setting.value)
            else:
                holder[name] = setting.value
        self._show_built_in()
        return self


Source = PartialConfig | Mapping[str, Any] | str | Path


def given_settings(
    source: Source | None, overrides: Mapping[str, Any] | None = None, origin: str = "--set"
) -> list[Setting]:
    """What a config, mapping, file or environment id sets, and then the overrides."""
    if isinstance(source, str | Path):
        settings = read_source(source)
    elif isinstance(source, PartialConfig):
        settings = flatten(dict(source._given()))
    else:
        settings = flatten(source or {})
    return [*settings, *flatten(overrides or {}, lambda key: origin)]
