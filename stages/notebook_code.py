"""Code that no other process can import: what a notebook's cell or the running script defines.

A config names it `__main__:NAME`. It reaches the local runner's workers as a cloudpickle, and is
never stored. The two tables belong to the process, as `__main__` itself does.
"""

import pickle
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .errors import InputError

PREFIX = "__main__:"
_named: dict[str, Any] = {}
"""What a config was given that has no name in `__main__`: instances, lambdas and inner classes."""
_received: dict[str, bytes] = {}
"""In a worker: what its parent sent."""


def name_for(code: Any) -> str:
    """Names are numbered in the order of their use, so a script gets the same ones every time."""
    name = getattr(code, "__qualname__", None) or f"{type(code).__name__}_instance"
    if _in_main(name) is code:
        return PREFIX + name
    stem = PREFIX + re.sub(r"\W+", "_", name.replace(".<locals>", "")).strip("_")
    candidates = (f"{stem}.{number}" for number in range(1, len(_named) + 2))
    return next(each for each in candidates if _named.setdefault(each, code) is code)


def names_in(settings: str) -> list[str]:
    """Those in a config's JSON."""
    return sorted(set(re.findall(rf'"({PREFIX}[\w.]+)"', settings)))


def load(name: str, key: str) -> Any:
    """In a worker it is a new copy each time."""
    if name in _received:
        return pickle.loads(_received[name])
    if (found := _defined(name)) is None:
        raise InputError(
            f"{key}: {name} was defined in a notebook or script, and a run stores no code. Go on "
            f"there, or move it into a module and name that: --set {key}=module:name"
        )
    return found


def registered(env_id: str) -> Any:
    """The spec of an id as the parent process has it, if it has one."""
    return pickle.loads(_received[env_id]) if env_id in _received else None


def pickled(settings: str, env_id: str) -> dict[str, bytes]:
    """All that a worker needs for a config's JSON, as far as this process has it."""
    return _received | {name: _dumps(name, x) for name, x in definitions(settings, env_id).items()}


def definitions(settings: str, env_id: str) -> dict[str, Any]:
    """What this process has defined of a config's JSON, by name."""
    found = {name: _defined(name) for name in names_in(settings)}
    if spec := registered_here(env_id):
        entry = spec.entry_point
        entry = _defined(entry) if isinstance(entry, str) and entry.startswith(PREFIX) else entry
        found[env_id] = replace(spec, entry_point=entry)
    return {name: code for name, code in found.items() if code is not None}


def registered_here(env_id: str) -> Any:
    """The spec that this process has for an id. A script may have registered or replaced it."""
    return getattr(sys.modules.get("gymnasium"), "registry", {}).get(env_id)


def describe_registration(env_id: str) -> str:
    """Equal in two processes that have the same spec, and empty without one."""
    spec = registered_here(env_id)
    if not spec:
        return ""
    entry = getattr(spec.entry_point, "__qualname__", spec.entry_point)
    plain = sorted((k, x) for k, x in spec.kwargs.items() if isinstance(x, str | int | float))
    return f"{entry if isinstance(entry, str) else ''} {plain} {spec.max_episode_steps}"


def is_own(code: Any) -> bool:
    """Whether one of `definitions` is code, and not only the spec of an id in some module."""
    entry = getattr(code, "entry_point", None)
    return entry is None or getattr(entry, "__module__", None) == "__main__"


def receive(context: object, code: Mapping[str, bytes]) -> None:
    """A worker's first call."""
    _received.update(code)


def _dumps(name: str, code: Any) -> bytes:
    import cloudpickle

    try:
        return cloudpickle.dumps(code)
    except Exception as error:
        raise InputError(
            f"{name} cannot be sent to the process that runs the simulator ({error}). Pass a class "
            "or function that opens files and connections itself, and uses no such global."
        ) from error


def _defined(name: str) -> Any:
    return _named[name] if name in _named else _in_main(name.removeprefix(PREFIX))


def _in_main(name: str) -> Any:
    found: Any = sys.modules["__main__"]
    for part in name.split("."):
        found = getattr(found, part, None)
    return found if getattr(found, "__module__", None) == "__main__" else None
