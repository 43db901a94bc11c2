"""Reading settings from YAML, TOML and JSON files, and from KEY=VALUE."""

import json
import tomllib
from collections.abc import Callable, Iterable, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode

from ..errors import InputError
from .settings import Setting, flatten

MAX_BYTES, MAX_DEPTH, MAX_VALUES = 1 << 20, 32, 200_000
_TOO_DEEP = f"its values are nested more than {MAX_DEPTH} deep"
Lines = dict[str, int]


def read_source(source: str | Path) -> list[Setting]:
    """The settings of a config file, or the one setting that an environment id is."""
    if is_config_file(source):
        return read_file(Path(source).expanduser())
    return [Setting("env.id", source)]


def is_config_file(source: str | Path) -> bool:
    path = Path(source).expanduser()
    return path.suffix.lower() in _PARSERS or isinstance(source, Path) or _is_file(path)


def read_file(path: Path) -> list[Setting]:
    parse = _PARSERS.get(path.suffix.lower())
    if parse is None:
        raise InputError(f"{path}: a config file's name must end in .yaml, .yml, .toml or .json.")
    data = b""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError("a config file may have at most 1 MiB")
        tree, lines = parse(data)
        _refuse_sprawl(tree, _values)
    except OSError as error:
        raise InputError(f"{path}: cannot read this config file: {error.strerror}.") from error
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        cause = ", ".join(filter(None, (error.context, error.problem)))
        if "\xa0".encode() in data:  # as in text that was copied from a web page
            cause += ". It has a no-break space, which YAML does not take for a space"
        raise InputError(f"{path}:{mark.line + 1}: not valid YAML: {cause}.") from error
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not valid JSON: {error.msg}.") from error
    except (UnicodeError, YAMLError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path}: cannot decode it ({cause}). Save it as UTF-8.") from error
    except RecursionError as error:
        raise InputError(f"{path}: {_TOO_DEEP}.") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}.") from error
    if not isinstance(tree, Mapping | None):
        raise InputError(f"{path}: a config file holds keys and values, not {tree!r:.40}.")

    settings = [*flatten(tree or {}, lambda k: f"{path}:{lines[k]}" if k in lines else str(path))]
    seen = set()
    for setting in settings:
        if setting.key in seen:
            raise InputError(f"{setting.origin}: {setting.key} is given twice.")
        seen.add(setting.key)
    return settings


def parse_assignments(assignments: Iterable[str], origin: str = "--set") -> dict[str, Any]:
    """Dotted keys and their values, from the command line's KEY=VALUE."""
    values = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(f"{origin} {assignment}: write KEY=VALUE, as in train.gamma=0.98.")
        values.pop(key.strip(), None)  # the later one applies later
        try:
            values[key.strip()] = _parse_yaml(text)[0]
        except (RecursionError, ValueError) as error:
            cause = _TOO_DEEP if isinstance(error, RecursionError) else error
            raise InputError(f"{origin} {key}: {cause}.") from error
        except YAMLError as error:
            cause = getattr(error, "problem", error)
            raise InputError(f"{origin} {assignment}: the value is not YAML: {cause}.") from error
    return values


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False


class _Constructor(SafeConstructor):
    """A date stays the text that was typed, as in YAML 1.2's core schema."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    return yaml


def _parse_yaml(data: bytes | str) -> tuple[Any, Lines]:
    yaml = _yaml()
    root = yaml.compose(data)
    if root is None:
        return None, {}
    # Before anything is built: a few lines of aliases can stand for billions of values.
    _refuse_sprawl(root, _nodes)
    lines = _key_lines(root, "", depth=3)
    return yaml.constructor.construct_document(root), lines


def _refuse_sprawl(root: Any, children: Callable[[Any], Iterable[Any]]) -> None:
    level, room = [root], MAX_VALUES
    for _ in range(MAX_DEPTH + 1):
        level = [*islice((child for each in level for child in children(each)), room + 1)]
        if (room := room - len(level)) < 0:
            raise ValueError(
                f"it has more than {MAX_VALUES:,} values, counting each use of an alias"
            )
    if level:
        raise ValueError(_TOO_DEEP)


def _values(value: Any) -> Iterable[Any]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def _nodes(node: Any) -> Iterable[Any]:
    return chain.from_iterable(node.value) if isinstance(node, MappingNode) else _values(node.value)


def _key_lines(node: Any, prefix: str, depth: int) -> Lines:
    lines = {}
    for key, value in node.value if depth and isinstance(node, MappingNode) else ():
        lines[f"{prefix}{key.value}"] = key.start_mark.line + 1
        lines |= _key_lines(value, f"{prefix}{key.value}.", depth - 1)
    return lines


def _parse_toml(data: bytes) -> tuple[Any, Lines]:
    try:
        return tomllib.loads(data.decode("utf-8-sig")), {}
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"not valid TOML: {error}") from error


def _parse_json(data: bytes) -> tuple[Any, Lines]:
    return json.loads(data, object_pairs_hook=_without_duplicates), {}


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"found duplicate key {key!r}")
        table[key] = value
    return table


_PARSERS = {".yaml": _parse_yaml, ".yml": _parse_yaml, ".toml": _parse_toml, ".json": _parse_json}
