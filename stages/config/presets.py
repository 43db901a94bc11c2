"""Built-in settings that lie between the defaults and the user's own: the recipe, then a preset."""

import copy
import re
from collections.abc import Mapping
from typing import Any

CLASSIC: dict[str, Any] = {
    "rollout.random_steps": 1000,
    "rollout.noise_repeat": 1,
    "policy.history": 0,
    "train.n_step": 1,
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
    "train.gamma": 0.99,
    "train.tau": 0.005,
    "train.minibatch_size": 256,
    "train.actor_lr": 3e-4,
    "train.critic_lr": 3e-4,
    "train.alpha_lr": 3e-4,
    "train.initial_alpha": 1.0,
    "train.entropy_per_action": -1.0,
}

_MUJOCO = {"rounds": 1000, "evaluate.every": 10}

# How long to train a known task, and how to score it. How it learns is the same for all.
KNOWN: dict[str, dict[str, Any]] = {
    "Pendulum-v1": {"rounds": 8, "evaluate.episodes": 20},
    "CartPole-v1": {"rounds": 20},
    "Acrobot-v1": {"rounds": 35, "evaluate.episodes": 20, "evaluate.every": 2},
    "MountainCarContinuous-v0": {"rounds": 20},
    "FetchReach-v4": {"rounds": 10, "evaluate.metric": "success_rate", "evaluate.episodes": 20},
    **{f"{name}-v5": _MUJOCO for name in ("HalfCheetah", "Hopper", "Walker2d", "Ant", "Humanoid")},
}

# More updates alone make the critics overestimate. More critics hold that back.
LARGE: dict[str, Any] = {"train.n_critics": 5, "train.updates_per_step": 2, "train.tau": 0.01}

PAPER: dict[str, Any] = _MUJOCO | {
    "train.recipe": "classic",
    "rollout.random_steps": 5000,
    "policy.normalize_obs": False,
    "train.n_critics": 5,
    "train.critic_hidden": [512, 512, 512],
    "train.replay_capacity": 1_000_000,
}
_PAPER_DROPS = {"Hopper": 5, "HalfCheetah": 0}


def built_in(given: Mapping[str, Any]) -> dict[str, Any]:
    """What the recipe and the preset set, given the user's settings by dotted key."""
    choice, env_id = str(given.get("preset", "auto")), str(given.get("env.id", ""))
    _, preset = preset_for(choice, env_id)
    classic = {**preset, **given}.get("train.recipe") == "classic"
    return copy.deepcopy(CLASSIC | preset if classic else preset)


def preset_for(choice: str, env_id: str) -> tuple[str | None, dict[str, Any]]:
    """The name and settings of the preset that applies, if any."""
    if choice == "paper":
        drop = _PAPER_DROPS.get(re.sub(r"-v\d+$", "", env_id), 2)
        return "paper", PAPER | {"train.top_quantiles_to_drop_per_net": drop}
    known = KNOWN.get(env_id, {})
    if choice == "large":
        return "large", known | LARGE
    if choice == "auto" and known:
        return env_id, known
    return None, {}
