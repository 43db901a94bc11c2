"""Reading the configs that earlier releases stored."""

import copy
import json
from collections.abc import Mapping
from typing import Any

from .presets import CLASSIC
from .rules import locate

RETIRED = {
    "env.use_action_masks": "a simulator's action_masks() is always obeyed",
    "env.follow_symlinks": "links inside env.files are always followed",
}
"""Keys that are gone, each with what holds instead."""

_BEFORE_THE_KEY = CLASSIC | {
    "train.recipe": "classic",
    "policy.encoder": "flat",
    "rollout.baseline_steps": None,
    "train.keep_limits": False,
}
"""How a run behaved before a key existed, where that is not the key's default."""


def upgraded(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A copy in today's keys. Whatever it still lacks has its default."""
    tree = json.loads(json.dumps(stored))  # several times as fast as a deep copy
    for key in RETIRED:
        table, name = locate(tree, key)
        table.pop(name, None)
    for key, value in _BEFORE_THE_KEY.items():
        table, name = locate(tree, key)
        table.setdefault(name, copy.copy(value))
    return tree
