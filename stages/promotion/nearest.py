"""Which limits no round has kept, and how near the run has come."""

from collections.abc import Iterator
from typing import NamedTuple

from ..store.results import Results, Scores
from ..store.state import State
from .rules import Rules, describe_limit, describe_metric
from .screening import least_slack
from .standing import Criteria

_NEWEST = 100  # rounds
_IF_OUT_OF_REACH = (
    "Check whether episodes begin outside the limit, and whether the actions can keep it at all. "
    "If not, loosen it, give it a rate, or narrow env.randomize."
)
_IF_NEARING = "Train on, since the newest round is the nearest yet."
_IF_STUCK = (
    "More rounds have not come nearer. If the safe actions can be computed, state them as "
    "policy.bounds. Otherwise let the policy observe what the limit is on, or start from a "
    "controller that keeps it, with policy.residual."
)


class Missed(NamedTuple):
    text: str
    advice: str


def never_kept(state: State) -> Iterator[Missed]:
    """Each such limit, once several rounds have been scored."""
    criteria = Criteria.today(state)
    newest = range(1, len(state.rounds) + 1)[-_NEWEST:]
    scores = {number: score for number in newest if (score := criteria.score(state, number))}
    for metric, limit in criteria.rules.limits.items() if len(scores) > 1 else ():
        slacks = {number: least_slack(x, metric, criteria.rules) for number, x in scores.items()}
        misses = {number: -slack for number, slack in slacks.items() if slack is not None}
        nearest = min(misses, key=misses.__getitem__, default=None)
        if nearest and misses[nearest] > 0:
            text = (
                f"None of the last {len(scores)} scored rounds has kept its "
                f"{describe_metric(metric, limit)} {describe_limit(limit)}: "
                f"round {nearest} came nearest, and missed by {misses[nearest]:.4g}."
            )
            slack = _baselines_slack(scores[nearest], metric, criteria.rules)
            if slack is not None and slack < 0:
                text += (
                    f" The baseline misses it too, by {-slack:.4g}, so the plant may not allow it."
                )
                advice = _IF_OUT_OF_REACH
            else:
                text += (
                    "" if slack is None else f" The baseline keeps it, with {slack:.4g} to spare."
                )
                advice = _IF_NEARING if nearest == max(scores) else _IF_STUCK
            yield Missed(text, advice)


def _baselines_slack(score: Results, metric: str, rules: Rules) -> float | None:
    if not score.baseline or rules.limits[metric].uses_baseline:
        return None
    theirs = Results(
        scores=Scores(**dict(score.baseline), round=0), scenarios=score.baseline_scenarios
    )
    return least_slack(theirs, metric, rules)
