"""A run as plain JSON: what `show --json` prints and `TQC.train` returns."""

from collections.abc import Iterable, Iterator, Mapping
from statistics import fmean
from typing import Any

import numpy as np

from ..config.corners import PREFIX, is_corner
from ..config.resolve import STAGES, differences, readers
from ..config.secrets import without_credentials, without_passwords
from ..promotion.beside import forbidding
from ..promotion.findings import all_kept
from ..promotion.standing import Judged, served
from ..promotion.verdict import verdict
from ..store.entries import Distribution, Evaluation, File, Train
from ..store.results import BiasSums, Played, Results, Study
from ..store.rounds import Evidence, Round
from ..store.state import State
from .plans import summarize_plans


def summarize(state: State, rounds: Iterable[Round] | None = None) -> dict[str, Any]:
    """With all its rounds, or only those given."""
    now = served(state)
    words = verdict(state)
    summaries = []
    reruns = []
    for this_round in rounds or state.rounds:
        summaries.append(summarize_round(state, this_round))
        reruns += _reruns(state, this_round)
    return {
        "format": state.format,
        "config": state.current and without_passwords(state.current.config),
        "verdict": words.statement,
        "standing": words.standing,
        "promoted_round": state.promoted_round,
        "pinned": state.pinned is not None,
        "judged": bool(now and now.score),
        "breach": now and now.breach,
        "served": now and now.score and _summarize_results(now.score),
        "confirmation": now and summarize_confirmation(now),
        "promotions": [each.model_dump() for each in state.promotions.changes],
        "pins": [pin.model_dump(include={"time", "round", "reason"}) for pin in state.pins],
        "imports": [
            {
                "name": without_credentials(each.name),  # the first release stored them
                "round": each.round,
                "episodes": each.episode_count,
                "rows": each.rows,
                "samples": _paths(state, each.files()),
            }
            for each in state.imports_through()
        ],
        "reruns": without_passwords(reruns),
        "rounds": summaries,
    }


def _reruns(state: State, this_round: Round) -> Iterator[dict[str, Any]]:
    """The stages that ran with other settings than their round began with."""
    for stage in STAGES:
        scored = stage == "evaluate" and this_round.evaluation
        digest = scored.config if scored else this_round.config_of(stage)
        if digest != this_round.config:
            changed = differences(state.configs[this_round.config], state.configs[digest])
            changed = {key: x for key, x in changed.items() if not key.startswith("run_on.")}
            if read := {key: x for key, x in changed.items() if stage in readers(key)}:
                yield {"round": this_round.number, "stage": stage, "settings": read}


def summarize_round(state: State, this_round: Round) -> dict[str, Any]:
    """What the round has not produced is None."""
    train, shards = this_round.train, this_round.shards
    episodes = sum(shard.episode_count for shard in shards)
    kept = this_round.number in state.learners
    checkpoint = train and {
        policy_id: {"policy": files.policy.path, "learner": files.learner.path if kept else None}
        for policy_id, files in train.checkpoint.items()
    }
    return {
        "round": this_round.number,
        "env_steps": this_round.env_steps if this_round.collected else None,
        "episodes": episodes,
        "failed_episodes": sum(len(shard.failed_episodes) for shard in shards),
        "rollout_return": sum(s.total_reward for s in shards) / episodes if episodes else None,
        "custom_metrics": _pooled([shard.custom_metrics for shard in shards]),
        "histograms": _pooled([shard.histograms for shard in shards]),
        "samples": _paths(state, [file for shard in shards for file in shard.files()]),
        "updates": train and train.updates,
        "learner": train and train.learner,
        "digest": train and train.digest,
        "checkpoint": checkpoint,
        "metrics": train and {name: dict(values) for name, values in train.metrics.items()},
        "plan": train and summarize_plans(state, this_round),
        "limits": train and _limits(train),
        "evaluation": this_round.decided and summarize_evaluation(this_round.decided),
        "confirmations": [_attempt(each) for each in this_round.evidence if each.decision],
        "seconds": {
            "rollout": max((shard.seconds["total"] for shard in shards), default=None),
            "train": train and train.seconds["total"],
            "evaluate": this_round.evaluation and this_round.evaluation.seconds["total"],
        },
    }


def _limits(train: Train) -> dict[str, Any]:
    """By policy, metric and end of its limit: the trial's metric, and the multiplier."""
    found: dict[str, Any] = {}
    for policy_id in train.metrics:
        for each in train.plan_of(policy_id).multipliers:
            ends = found.setdefault(policy_id, {}).setdefault(each.metric, {})
            ends[each.end] = {"figure": each.measured, "limit": each.level, "price": each.value}
    return found


def summarize_confirmation(now: Judged) -> dict[str, Any] | None:
    """The round's newest attempt under today's rules, with the findings of all its episodes."""
    if not now.confirmation:
        return None
    return {
        **_summarize_results(now.confirmation),
        **_attempt(now.confirmation),
        "confidence": now.rules.confidence,
        "findings": [each.model_dump() for each in now.findings],
        "study": now.confirmation.study and _study(now.confirmation.study),
    }


def _study(study: Study) -> dict[str, Any]:
    contrasts = [
        x.model_dump() | {"large": x.is_large, "limit": forbidding(x) if x.is_large else None}
        for x in study.contrasts
    ]
    return study.model_dump(mode="json") | {"contrasts": contrasts}


def _attempt(ended: Evidence) -> dict[str, Any]:
    promoted, reason = ended.decision or (False, "")
    return {
        "attempt": ended.attempt,
        "time": ended.time,
        "episodes": ended.scores.count,
        "confirmed": all_kept(ended.findings),
        "promoted": promoted,
        "reason": reason,
    }


def _paths(state: State, files: list[File]) -> list[str]:
    return [x.path for x in files if x.path not in state.dropped and x.path not in state.expired]


def _summarize_results(results: Results) -> dict[str, Any]:
    return {
        **_played(results.scores, results.scenarios),
        "held_out": results.held_out and _played(results.held_out),
        "baseline": results.baseline and _played(results.baseline, results.baseline_scenarios),
    }


def summarize_evaluation(evaluation: Evaluation) -> dict[str, Any]:
    return {
        **_summarize_results(evaluation),
        "critics": {
            policy_id: metrics
            for policy_id, episodes in evaluation.calibration.items()
            if (metrics := _bias(episodes))
        },
        "video": evaluation.video and evaluation.video.path,
        "promoted": evaluation.promoted,
        "candidate": evaluation.candidate,
        "regressed": evaluation.regressed,
        "reason": evaluation.reason,
    }


def _played(played: Played, scenarios: Mapping[str, Played] | None = None) -> dict[str, Any]:
    result = {
        **played.metrics(),
        "intervals": {name: list(ends) for name, ends in played.intervals.items()},
        "extremes": {name: {"min": min(x), "max": max(x)} for name, x in played.infos.items()},
        "returns": list(played.returns),
        "lengths": list(played.lengths),
        "failed_episodes": len(played.failed_episodes),
        "policies": {
            policy_id: {"mean": fmean(returns), "returns": list(returns)}
            for policy_id, returns in played.policies.items()
        },
    }
    if scenarios is not None:
        every = {name: _played(each) for name, each in scenarios.items() if each.returns}
        result["scenarios"] = {name: x for name, x in every.items() if not is_corner(name)}
        result["corners"] = {
            name.removeprefix(PREFIX): x for name, x in every.items() if is_corner(name)
        }
    return result


def _bias(episodes: list[BiasSums]) -> dict[str, float] | None:
    if not (weight := sum(each.weight for each in episodes)):
        return None
    predicted = sum(each.predicted for each in episodes) / weight
    realised = sum(each.realised for each in episodes) / weight
    return {"predicted": predicted, "realised": realised, "bias": predicted - realised}


def _pooled(shards: list[dict[str, Distribution]]) -> dict[str, dict[str, Any]]:
    """Each name's metrics over all shards, and for a histogram its `edges` and `counts`."""
    result = {}
    for name in sorted({name for shard in shards for name in shard}):
        parts = [shard[name] for shard in shards if name in shard]
        count = sum(part.count for part in parts)
        low = min(part.min for part in parts)
        high = max(part.max for part in parts)
        mean = sum(part.mean * part.count for part in parts) / count
        result[name] = {"count": count, "mean": mean, "min": low, "max": high}
        if values := [x for part in parts for x in part.quantiles]:
            weights = [part.count / len(part.quantiles) for part in parts for _ in part.quantiles]
            margin = 0 if high - low > 1e-9 * abs(high) else abs(high) / 2 or 0.5
            counts, edges = np.histogram(values, 20, (low - margin, high + margin), weights=weights)
            result[name] |= {"edges": edges.tolist(), "counts": counts.tolist()}
    return result
