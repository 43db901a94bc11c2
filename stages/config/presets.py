"""Built-in settings that lie between the defaults and the user's own: the recipe, then a preset."""

import copy
import re
from collections.abc import Mapping
from typing import Any

CLASSIC: dict[str, Any] = {
    "policy.hidden": [256, 256],
    "policy.blocks": 0,
    "train.critic_hidden": [256, 256],
    "train.critic_blocks": 0,
    "train.normalize_returns": False,
    "train.outlier_factor": None,
    "train.huber_threshold": 1.0,
    "train.actor_delay": 1,
    "train.actor_value": "mean",
    "train.boltzmann_weight": 0.0,
    "train.top_quantiles_to_drop_per_net": 2,
    "train.tau": 0.005,
    "train.minibatch_size": 256,
    "train.actor_lr": 3e-4,
    "train.critic_lr": 3e-4,
    "train.alpha_lr": 3e-4,
    "train.initial_alpha": 1.0,
    "train.entropy_per_action": -1.0,
}

_MUJOCO = {"rounds": 1000, "rollout.random_steps": 5000, "evaluate.every": 10}
_SMALL = {
    "policy.hidden": [64, 64],
    "train.critic_hidden": [64, 64],
    "train.actor_lr": 1e-3,
    "train.critic_lr": 1e-3,
    "train.alpha_lr": 1e-3,
    "train.tau": 0.02,
}

# What a task needs: a budget, exploration, and how to score it.
KNOWN: dict[str, dict[str, Any]] = {
    "Pendulum-v1": {"rounds": 8, "evaluate.episodes": 20},
    "CartPole-v1": {"rounds": 20},
    "Acrobot-v1": {
        "rounds": 35,
        "rollout.random_steps": 8000,
        "rollout.noise_repeat": 6,
        "train.entropy_fraction": 0.15,
        # Early successes are rare, so they lie in the top quantiles.
        "train.top_quantiles_to_drop_per_net": 0,
        "evaluate.episodes": 20,
        "evaluate.every": 2,
    },
    "MountainCarContinuous-v0": {
        "rounds": 20,
        "rollout.random_steps": 10_000,
        "rollout.noise_repeat": 25,
    },
    "FetchReach-v4": {
        "rounds": 10,
        "rollout.hindsight": 4,
        "train.gamma": 0.95,
        "evaluate.metric": "success_rate",
        "evaluate.episodes": 20,
    },
    **{f"{name}-v5": _MUJOCO for name in ("HalfCheetah", "Hopper", "Walker2d", "Ant", "Humanoid")},
}

# What the classic recipe needs besides.
KNOWN_CLASSIC: dict[str, dict[str, Any]] = {
    "Pendulum-v1": {"train.actor_lr": 1e-3, "train.critic_lr": 1e-3, "train.alpha_lr": 1e-3},
    "CartPole-v1": _SMALL | {"train.n_step": 3},
    "Acrobot-v1": _SMALL | {"train.n_step": 3, "train.initial_alpha": 0.1},
    "MountainCarContinuous-v0": _SMALL | {"train.n_step": 5, "train.initial_alpha": 0.1},
    "FetchReach-v4": _SMALL | {"train.initial_alpha": 0.1},
    "Hopper-v5": {"train.top_quantiles_to_drop_per_net": 5},
}

# More updates alone make the critics overestimate. More critics hold that back.
LARGE: dict[str, Any] = {"train.n_critics": 5, "train.updates_per_step": 2, "train.tau": 0.01}

PAPER: dict[str, Any] = _MUJOCO | {
    "train.recipe": "classic",
    "policy.normalize_obs": False,
    "train.n_critics": 5,
    "train.critic_hidden": [512, 512, 512],
    "train.replay_capacity": 1_000_000,
}
_PAPER_DROPS = {"Hopper": 5, "HalfCheetah": 0}


def built_in(given: Mapping[str, Any]) -> dict[str, Any]:
    """What the recipe and the preset set, given the user's settings by dotted key."""
    choice, env_id = str(given.get("preset", "auto")), str(given.get("env.id", ""))
    _, preset = preset_for(choice, env_id, str(given.get("train.recipe")))
    classic = {**preset, **given}.get("train.recipe") == "classic"
    return copy.deepcopy(CLASSIC | preset if classic else preset)


def preset_for(choice: str, env_id: str, recipe: str) -> tuple[str | None, dict[str, Any]]:
    """The name and settings of the preset that applies, if any."""
    if choice == "paper":
        drop = _PAPER_DROPS.get(re.sub(r"-v\d+$", "", env_id), 2)
        return "paper", PAPER | {"train.top_quantiles_to_drop_per_net": drop}
    known = KNOWN.get(env_id, {}) | (KNOWN_CLASSIC.get(env_id, {}) if recipe == "classic" else {})
    if choice == "large":
        return "large", known | LARGE
    if choice == "auto" and known:
        return env_id, known
    return None, {}
