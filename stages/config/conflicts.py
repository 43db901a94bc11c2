"""Options that do not combine. docs/tasks.md has the same as a table."""

from operator import attrgetter
from typing import Any

from .rules import fields_of

NO_LOGS_WITH_RESIDUAL = (
    "policy.residual does not combine with imported logs: they do not say what a policy added."
)
NO_LOGS_WITH_BOUNDS = (
    "policy.bounds does not combine with imported logs: they do not say what the bounds were."
)
NO_STATISTICS = "none"
"""The value of `start_statistics` that says that a model was trained without any."""


CONFLICTS = {
    ("policy.recurrent", "train.prioritized"): "priorities belong to rows, not to sequences",
    ("policy.recurrent", "rollout.hindsight"): "relabelled rows have no history to remember",
    ("policy.recurrent", "train.data_parallel"): "ranks share out rows, not sequences",
    ("rollout.hindsight", "rollout.postprocessors"): "relabelled rewards would not be shaped",
    ("train.prioritized", "train.num_sgd_iter"): "it draws anew for each minibatch, in one epoch",
    ("train.prioritized", "train.standardize_fields"): "it has no train batch to standardise",
    ("train.prioritized", "train.data_parallel"): "it needs each update's losses before the next",
    ("policy.residual", "rollout.hindsight"): "the baseline acted for another goal",
    ("policy.residual", "policy.connectors"): "they could undo the bound on what the policy adds",
    ("policy.max_change", "policy.connectors"): "they could undo the rate limit",
    ("policy.max_change", "rollout.hindsight"): "relabelled rows have no last action",
    ("policy.bounds", "policy.connectors"): "the learner could not tell which actions they allow",
    ("policy.bounds", "rollout.hindsight"): "the bounds were for another goal",
    ("policy.history", "rollout.hindsight"): "relabelled rows have no past",
    ("env.vector", "env.isolate"): "a vector simulator runs its instances itself",
}


def refuse_conflicts(config: Any) -> None:
    for (first, second), reason in CONFLICTS.items():
        if all(_is_on(config, key) for key in (first, second)):
            raise ValueError(f"{first} does not combine with {second}: {reason}")
    if config.start_from == "baseline" and not config.evaluate.baseline:
        raise ValueError("start_from is baseline, but evaluate.baseline names no controller")
    if config.start_from == "baseline" and config.policy.connectors:
        raise ValueError(
            "start_from: baseline does not combine with policy.connectors: they cannot be undone, "
            "so the baseline's actions say nothing of the policy's"
        )
    if config.policy.residual and not config.evaluate.baseline:
        raise ValueError("policy.residual needs a controller to correct, in evaluate.baseline")
    if config.policy.residual and (config.clones or config.policy.user_encoder):
        other = f"start_from: {config.start_from}" if config.clones else "your own policy.encoder"
        why = "it begins as the baseline anyway" if config.clones else "that sees no base action"
        raise ValueError(f"policy.residual does not combine with {other}: {why}")
    for key in "policy.max_change", "policy.history", "policy.bounds":
        if _is_on(config, key) and config.policy.user_encoder:
            raise ValueError(
                f"{key} does not combine with your own policy.encoder: that sees only the "
                "observation"
            )
    if config.start_statistics and not str(config.start_from).lower().endswith(".zip"):
        raise ValueError("start_statistics needs a Stable-Baselines3 .zip in start_from")
    size, policy = config.train.minibatch_size, config.policy
    if policy.recurrent and config.train.return_steps > policy.max_seq_len:
        raise ValueError(
            f"train.n_step ({config.train.n_step}) must be at most policy.max_seq_len "
            f"({policy.max_seq_len})"
        )
    for key, rows in (
        ("policy.max_seq_len", policy.max_seq_len if policy.recurrent else 0),
        ("train.data_parallel", config.train.data_parallel),
    ):
        if size < rows:
            raise ValueError(f"train.minibatch_size ({size}) must be at least {key} ({rows})")


def _is_on(config: Any, key: str) -> bool:
    value = attrgetter(key)(config)
    return bool(value) and value != fields_of(type(config))[key].default
