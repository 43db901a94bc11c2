"""The fluent way to write a config."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import ValidationError

from .files import read_file, read_source
from .model import Config, Section
from .resolve import resolve
from .settings import Setting, flatten

if TYPE_CHECKING:
    from ..engine.algorithm import TQC


class TQCConfig(Config):
    """Settings for a run. Each method changes only what it is given, and returns the config.

    Whatever is not given comes from the preset, or on an existing run from its stored config.
    Values are checked together, by `validate` and `build`.
    """

    @classmethod
    def from_file(cls, path: str | Path) -> Self:
        """The settings in a YAML, TOML or JSON file."""
        return cls()._apply(read_file(Path(path)))

    def general(self, **settings: Any) -> Self:
        """Set a key of no section, such as `seed` or `rounds`, or any key by its dotted name."""
        return self._apply([*flatten(settings)])

    def environment(self, id: Any = None, **settings: Any) -> Self:
        """Set keys of `env`. `id` is a name, a class, a function, or an environment to copy."""
        return self.general(env=settings if id is None else {"id": id, **settings})

    def rollouts(self, **settings: Any) -> Self:
        """Set keys of `rollout`."""
        return self.general(rollout=settings)

    def policies(self, **settings: Any) -> Self:
        """Set keys of `policy`."""
        return self.general(policy=settings)

    def training(self, **settings: Any) -> Self:
        """Set keys of `train`."""
        return self.general(train=settings)

    def evaluation(self, **settings: Any) -> Self:
        """Set keys of `evaluate`."""
        return self.general(evaluate=settings)

    def tracking(self, **settings: Any) -> Self:
        """Set keys of `track`."""
        return self.general(track=settings)

    def resources(self, stage: str, **settings: Any) -> Self:
        """Set keys of `run_on.rollout`, `run_on.train` or `run_on.evaluate`."""
        return self.general(run_on={stage: settings})

    def validate(self) -> Self:  # pyright: ignore[reportIncompatibleMethodOverride]
        """Raise a ValueError that names every wrong setting. The simulator may be named later."""
        resolve([*given_settings(self), Setting("env.id", self.env.id or "not named yet")])
        return self

    def build(self, run: str | Path | None = None) -> "TQC":
        """An algorithm that trains the run at this path or URL; by default a new one in `runs/`."""
        from ..engine.algorithm import TQC

        return TQC(self, run)

    def _apply(self, settings: list[Setting]) -> Self:
        for setting in settings:
            *parents, name = setting.key.split(".")
            holder: Any = self
            for parent in parents:
                if isinstance(holder, Section):
                    inner = getattr(holder, parent)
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
        return self


Source = TQCConfig | Mapping[str, Any] | str | Path


def given_settings(
    source: Source | None, overrides: Mapping[str, Any] | None = None, origin: str = "--set"
) -> list[Setting]:
    """What a config, mapping, file or environment id sets, and then the overrides."""
    if isinstance(source, str | Path):
        settings = read_source(source)
    else:
        settings = [
            *flatten(dict(_changed(source)) if isinstance(source, Section) else source or {})
        ]
    return [*settings, *flatten(overrides or {}, lambda key: origin)]


def _changed(section: Section, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in section:
        if isinstance(value, Section):
            yield from _changed(value, f"{prefix}{name}.")
        elif name in section.model_fields_set or value != type(section).model_fields[name].default:
            yield prefix + name, value
