"""A run as plain JSON: what `show --json` prints and `TQC.train` returns."""

from statistics import fmean, pstdev
from typing import Any

from .entries import FORMAT, Evaluation
from .state import Round, State


def summarize(state: State) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "config": state.current and state.current.config,
        "promoted_round": state.promoted_round,
        "rounds": [summarize_round(state, own) for own in state.rounds],
    }


def summarize_round(state: State, own: Round) -> dict[str, Any]:
    """What the round has not produced is None."""
    train, shards = own.train, own.shards
    episodes = sum(shard.episode_count for shard in shards)
    kept = own.number in state.learners
    checkpoint = train and {
        policy_id: {"policy": files.policy.path, "learner": files.learner.path if kept else None}
        for policy_id, files in train.checkpoint.items()
    }
    return {
        "round": own.number,
        "env_steps": own.env_steps if own.collected else None,
        "episodes": episodes,
        "rollout_return": sum(s.total_reward for s in shards) / episodes if episodes else None,
        "samples": [file.path for shard in shards for file in shard.files()],
        "updates": train and train.updates,
        "learner": train and train.learner,
        "digest": train and train.digest,
        "checkpoint": checkpoint,
        "metrics": train and {name: dict(values) for name, values in train.metrics.items()},
        "evaluation": own.evaluation and _summarize_evaluation(own.evaluation),
        "seconds": {
            "rollout": max((shard.seconds["total"] for shard in shards), default=None),
            "train": train and train.seconds["total"],
            "evaluate": own.evaluation and own.evaluation.seconds["total"],
        },
    }


def _summarize_evaluation(evaluation: Evaluation) -> dict[str, Any]:
    scores = evaluation.scores
    return {
        "mean": scores.mean,
        "std": pstdev(scores.returns),
        "returns": list(scores.returns),
        "lengths": list(scores.lengths),
        "policies": {
            policy_id: {"mean": fmean(returns), "returns": list(returns)}
            for policy_id, returns in scores.policies.items()
        },
        "scenarios": {},
        "promoted": evaluation.promoted,
        "regressed": evaluation.regressed,
        "reason": evaluation.reason,
    }
