"""`${NAME}` in a setting: stored as typed, filled in inside the stage, and kept out of messages."""

import os
import re
from collections.abc import Sequence
from typing import Any

from ..errors import InputError
from .model import Config

_REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_SHORTEST = 4  # masking a shorter value would garble other text, and so give it away


def secret_names(config: Config) -> list[str]:
    return sorted(set(_REFERENCE.findall(config.model_dump_json(exclude={"run_on"}))))


def expand(value: Any) -> Any:
    """A copy of a JSON value with the environment's variables filled in."""
    if isinstance(value, dict):
        return {key: expand(item) for key, item in value.items()}
    if isinstance(value, list):
        return [expand(item) for item in value]
    return _REFERENCE.sub(_lookup, value) if isinstance(value, str) else value


def redact(text: str, names: Sequence[str]) -> str:
    """`text` with the values of these variables replaced by their references."""
    forms = {
        form: f"${{{name}}}"
        for name in names
        if len(value := os.environ.get(name, "")) >= _SHORTEST
        for form in (value, repr(value)[1:-1])
    }
    if not forms:
        return text
    pattern = "|".join(map(re.escape, sorted(forms, key=len, reverse=True)))
    return re.sub(pattern, lambda match: forms[match[0]], text)


def _lookup(match: re.Match[str]) -> str:
    if match[1] not in os.environ:
        raise InputError(f"the config uses {match[0]}, but no variable {match[1]} is set.")
    return os.environ[match[1]]
