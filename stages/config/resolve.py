"""From sparse settings to a whole, valid config."""

import copy
import re
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, Literal, get_args, get_origin

from pydantic import ValidationError

from ..errors import InputError
from .model import Config
from .presets import built_in
from .proof import refuse_unprovable
from .rules import FIXED, ReadBy, Rule, marked, section_of
from .secrets import refuse_passwords
from .settings import Setting, fields, flatten, located
from .stored import upgraded

Stage = Literal["rollout", "train", "evaluate"]
STAGES: tuple[Stage, ...] = get_args(Stage)


def resolve(given: Sequence[Setting], stored: Mapping[str, Any] | None = None) -> Config:
    """Defaults, recipe, preset, then what was given. A stored config replaces the first three."""
    settings = [*(_built_in(given) if stored is None else ()), *given]
    tree = {} if stored is None else upgraded(stored)
    recipe = _value(tree, "train.recipe")
    for setting in given:
        refuse_passwords(setting)
    for setting in settings:
        _assign(tree, setting)
    try:
        config = Config.model_validate(tree)
    except ValidationError as error:
        raise InputError(_explain(error, settings)) from None
    if not config.env.id.strip():
        raise InputError("no simulator is named. Give an environment id, or set env.id.")
    if stored is not None and recipe != config.train.recipe:
        raise InputError(
            f"train.recipe cannot change in a stored run: it is {recipe}, not "
            f"{config.train.recipe}. Start a new run for that."
        )
    if given and not config.env.cases:  # a stored config always opens, and a preflight counts cases
        refuse_unprovable(config.evaluate)
    return config


def overridden(config: Config, settings: Sequence[Setting]) -> Config:
    """For a rerun or a what-if. An argument that is set here is no longer drawn."""
    changed = resolve(settings, config.as_json())
    named = set()
    for each in settings:
        if each.key == "env.kwargs":
            named |= changed.env.kwargs.keys()
        elif each.key.startswith("env.kwargs."):
            named.add(each.key.split(".")[2])
    return changed.with_arguments({key: changed.env.kwargs[key] for key in named})


def _built_in(given: Sequence[Setting]) -> list[Setting]:
    values = built_in({setting.key: setting.value for setting in given})
    return [Setting(key, value, "the preset or recipe") for key, value in values.items()]


def built_in_values(config: Config, given: Sequence[Setting]) -> dict[str, Any]:
    """What each setting would be in a new run with this run's recipe, if nobody gave it."""
    fixed = [Setting("preset", config.preset), Setting("train.recipe", config.train.recipe)]
    settings = [*flatten(Config().as_json()), *_built_in([*fixed, *given]), *fixed]
    return {each.key: each.value for each in settings}


def differences(
    old: Mapping[str, Any], new: Mapping[str, Any], rule: Rule | None = None
) -> dict[str, Any]:
    """The new values of the settings in which two stored configs differ, or of those with a rule.

    The configs are not validated, so a run can be served by a release that lacks one of its keys.
    """
    settings = (key for key, field in fields().items() if not section_of(field))
    keys = marked(Config, rule) if rule else settings
    old, new = upgraded(old), upgraded(new)
    pairs = ((key, _value(old, key), _value(new, key)) for key in keys)
    return {key: after for key, before, after in pairs if before != after}


def readers(key: str) -> tuple[str, ...]:
    """The stages that a setting is meant for. A setting of the whole run has none."""
    mark = marked(Config, ReadBy).get(key.partition(".")[0])
    return mark.stages if mark else ()


def _value(config: Any, key: str) -> Any:
    for name in key.split("."):
        if name not in config:
            return fields()[key].default
        config = config[name]
    return config


def refuse_unsafe_changes(old: Config, new: Config) -> None:
    for key in marked(Config, FIXED):
        before, after = map(attrgetter(key), (old, new))
        if before != after:
            raise InputError(
                f"{key} cannot change in a run that has started: it is {before}, not {after}. "
                "Start a new run for that."
            )


def _assign(tree: dict[str, Any], setting: Setting) -> None:
    *parents, name = setting.key.split(".")
    for parent in parents:
        if tree.get(parent) is None:
            tree[parent] = {}
        is_baseline = parents[:2] == ["evaluate", parent] == ["evaluate", "baseline"]
        if is_baseline and isinstance(tree[parent], str):
            tree[parent] = {"id": tree[parent]}
        tree = tree[parent]
        if not isinstance(tree, dict):
            message = f"{setting.key} cannot be set, because {parent} is {tree!r}."
            raise InputError(located(setting.origin, message))
    tree[name] = copy.deepcopy(setting.value)
    field = fields().get(setting.key)
    kind = field and get_origin(field.annotation)
    if setting.value is None and kind in (dict, list):  # `kwargs:` with nothing under it
        tree[name] = {} if kind is dict else []
    elif setting.value is None and setting.key == "env.cases":
        tree[name] = []


def _explain(error: ValidationError, settings: Sequence[Setting]) -> str:
    """One line for each wrong setting. A union fails once for each alternative."""
    problems: dict[str, list[Any]] = {}
    for problem in error.errors():
        path = [str(part) for part in problem["loc"]]
        while path and ".".join(path) not in fields():
            path.pop()
        problems.setdefault(".".join(path), []).append(problem)

    lines = []
    for key, alternatives in problems.items():
        causes = " or ".join(dict.fromkeys(map(_cause, alternatives)))
        involved = [s for s in settings if f"{s.key}.".startswith(f"{key}.") or not key]
        if isinstance(alternatives[0]["input"], dict) and alternatives[0]["type"] == "value_error":
            involved = [s for s in involved if s.key in causes]
            line = f"{causes}."
        else:
            line = f"{key} cannot be {alternatives[0]['input']!r:.80}: {causes}."
        lines.append(located(involved[-1].origin if involved else "", line))
    return "\n".join(lines)


def _cause(problem: Any) -> str:
    if problem["type"] in ("extra_forbidden", "missing") and isinstance(problem["loc"][-1], str):
        return f"{problem['loc'][-1]} is {'missing' if problem['type'] == 'missing' else 'unknown'}"
    text = problem["msg"].removeprefix("Value error, ")
    for subject in "Input should", "String should", "List should", "Tuple should":
        text = text.replace(subject, "it should")
    return re.sub(", unable to parse string as an? (number|integer)$", "", text)
