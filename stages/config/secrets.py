"""`${NAME}` in a setting: stored as typed, filled in inside the stage, and kept out of messages."""

import json
import os
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, quote_plus

from ..errors import InputError
from .model import Config
from .settings import Setting, located

_REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_PASSWORD = re.compile(r'(://[^/:@\s"]*:)(?!\$\{\w+\}@|\{\{)(?!\d+[/?])[^\s"]+@')
_SHORTEST = 4  # masking a shorter value would garble other text, and so give it away
_SHORTEST_START = 32  # of a long value that someone else's message has cut short
_MAX_LINE = 2000


def secret_names(config: Config) -> list[str]:
    return sorted(set(_REFERENCE.findall(config.model_dump_json(exclude={"run_on"}))))


def expand(value: Any) -> Any:
    """A copy of a JSON value with the environment's variables filled in."""
    if isinstance(value, dict):
        return {key: expand(item) for key, item in value.items()}
    if isinstance(value, list):
        return [expand(item) for item in value]
    return _REFERENCE.sub(_lookup, value) if isinstance(value, str) else value


def sanitize(text: str, names: Sequence[str]) -> str:
    """Text from the user's code, made fit to log and store. All such text passes through here.

    The values of the named variables become their references. Only then are long lines cut and
    bytes that are not UTF-8 escaped, because either could disguise a value.
    """
    for name, form in sorted(_forms(names), key=lambda pair: -len(pair[1])):
        text = _mask(text, form, f"${{{name}}}")
    lines = (
        line if len(line) <= _MAX_LINE else f"{line[:_MAX_LINE]}…" for line in text.split("\n")
    )
    return "\n".join(lines).encode(errors="backslashreplace").decode()


def refuse_passwords(setting: Setting) -> None:
    if _PASSWORD.search(json.dumps(setting.value, default=str)):
        raise InputError(
            located(
                setting.origin,
                f"{setting.key} has a password in an address, and a config is stored and shown. "
                "Write ${NAME} in its place, and put it in the environment variable NAME.",
            )
        )


def without_passwords(value: Any) -> Any:
    """A copy of a JSON value that an earlier release may have stored one in."""
    return json.loads(_PASSWORD.sub(r"\1***@", json.dumps(value)))


def without_credentials(address: str) -> str:
    """A URL without its user, password and query, any of which may grant access."""
    if "://" not in address:
        return address
    return re.sub(r"://[^/]*@", "://", address).partition("?")[0]


def _forms(names: Sequence[str]) -> set[tuple[str, str]]:
    """Each variable's value and each line of it, as they are and as programs escape them."""
    found = set()
    for name in names:
        value = os.environ.get(name, "")
        for part in value, *map(str.strip, value.splitlines()):
            if len(part) >= _SHORTEST:
                raw = os.fsencode(part)
                forms = [part, repr(part)[1:-1], repr(raw)[2:-1], quote(raw), quote_plus(raw)]
                forms += [json.dumps(part, ensure_ascii=only)[1:-1] for only in (True, False)]
                found |= {(name, form) for form in forms}
    return found


def _mask(text: str, form: str, reference: str) -> str:
    start = form[:_SHORTEST_START]
    before, *pieces = text.split(start)
    rest = form[len(start) :]
    after = (p[len(os.path.commonprefix([p, rest])) :] for p in pieces)  # noqa: RUF071 (no path)
    return reference.join([before, *after])


def _lookup(match: re.Match[str]) -> str:
    if match[1] not in os.environ:
        raise InputError(f"the config uses {match[0]}, but no variable {match[1]} is set.")
    return os.environ[match[1]]
