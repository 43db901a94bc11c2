"""The modern recipe: settings that lie between the defaults and a preset."""

from collections.abc import Mapping
from typing import Any

MODERN: dict[str, Any] = {
    "policy.hidden": [128],
    "policy.blocks": 1,
    "train.critic_hidden": [128],
    "train.critic_blocks": 1,
    "train.normalize_returns": True,
    "train.outlier_factor": 1000.0,
    "train.huber_threshold": 0.03,
    "train.actor_delay": 2,
    "train.actor_value": "min",
    "train.boltzmann_weight": 1.0,
    "train.top_quantiles_to_drop_per_net": 5,
    "train.tau": 0.02,
    "train.minibatch_size": 128,
    "train.actor_lr": 5e-4,
    "train.critic_lr": 5e-4,
    "train.alpha_lr": 2e-3,
    "train.initial_alpha": 0.01,
    "train.entropy_per_action": -0.5,
}
_UNITS = ("train.normalize_returns", "train.huber_threshold", "train.initial_alpha")


def modern_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """The recipe, without the parts that would conflict with the given settings."""
    settings = dict(MODERN)
    # Whoever names a network's layers gets just those.
    for hidden, blocks in (
        ("policy.hidden", "policy.blocks"),
        ("train.critic_hidden", "train.critic_blocks"),
    ):
        if hidden in given or given.get(blocks) == 0:
            del settings[hidden], settings[blocks]
    if given.get("policy.recurrent"):
        del settings["train.minibatch_size"]  # its rows come in sequences, and so vary less
    # Both of these are stated in the rewards' own units.
    own_units = given.get("train.standardize_fields") or given.get("train.alpha_lr") == 0
    if not given.get("train.normalize_returns", not own_units):
        settings = {key: value for key, value in settings.items() if key not in _UNITS}
    if isinstance(quantiles := given.get("train.n_quantiles"), int | float):
        share = MODERN["train.top_quantiles_to_drop_per_net"] / 25
        settings["train.top_quantiles_to_drop_per_net"] = int(max(min(quantiles, 1024), 0) * share)
    return settings
