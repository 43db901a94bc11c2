"""Which limits no round has kept, or kept and led, and how near the run has come."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..store.results import Results
from ..store.state import State
from .episodes import Episodes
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


_IF_UNEQUAL = (
    "Name a baseline that keeps the limits, or let them be `baseline`, so that the two are "
    "compared on equal terms."
)
_IF_COSTLY = (
    "A learnt limit is kept with a margin. If the safe actions can be computed, state them as "
    "policy.bounds, which need none. Otherwise give the limit a rate{or_else}."
)
_FEWEST_TO_TELL = 4  # scored rounds


class Missed(NamedTuple):
    text: str
    advice: str


def shortfalls(state: State) -> list[Missed]:
    """Once several rounds have been scored."""
    criteria = Criteria.today(state)
    newest = range(1, len(state.rounds) + 1)[-_NEWEST:]
    scores = {number: score for number in newest if (score := criteria.score(state, number))}
    return [*_never_kept(scores, criteria)] or [*_never_led(scores, criteria, state)]


def _never_kept(scores: Mapping[int, Results], criteria: Criteria) -> Iterator[Missed]:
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
                if slack is not None:
                    text += f" The baseline keeps it, with {slack:.4g} to spare."
                advice = _IF_NEARING if nearest == max(scores) else _IF_STUCK
            yield Missed(text, advice)


def _never_led(scores: Mapping[int, Results], criteria: Criteria, state: State) -> Iterator[Missed]:
    """If the rounds that keep the limits trail the baseline, and have stopped gaining on it."""
    rules = criteria.rules
    train = state.trained(state.last_trained)
    plans = [train.plan_of(name) for name in train.metrics] if train else []
    charged = {x.metric for plan in plans for x in plan.multipliers if x.value}
    binding = sorted(charged & {*rules.limits})
    leads = {
        number: float(Episodes.pairs(x.scores, x.baseline).differences("mean").mean())
        for number, x in scores.items()
        if x.baseline and x.baseline.returns and x.scores.returns
    }
    keeping = [
        number
        for number in leads
        if all((least_slack(scores[number], metric, rules) or 0) >= 0 for metric in rules.limits)
    ]
    if not (binding and keeping and rules.metric == "mean") or len(leads) < _FEWEST_TO_TELL:
        return
    nearest = max(keeping, key=leads.__getitem__)
    # A policy that is drawn back to its baseline gains on it without learning anything.
    gaining = nearest == max(leads) and not any(plan.residual_cost for plan in plans)
    if leads[nearest] > 0 or gaining:
        return
    text = (
        f"Keeping {' and '.join(binding)} may cost the whole lead: of the rounds that kept the "
        f"limits, round {nearest} came nearest to the baseline, {abs(leads[nearest]):.4g} behind."
    )
    slacks = {metric: _baselines_slack(scores[nearest], metric, rules) or 0 for metric in binding}
    if broken := [metric for metric, slack in slacks.items() if slack < 0]:
        yield Missed(f"{text} The baseline breaks {' and '.join(broken)}.", _IF_UNEQUAL)
    else:
        residual = criteria.config["policy"]["residual"]
        or_else = ", or start a run without policy.residual" if residual else ""
        yield Missed(f"{text} The baseline keeps them.", _IF_COSTLY.format(or_else=or_else))


def _baselines_slack(score: Results, metric: str, rules: Rules) -> float | None:
    if not score.baseline or rules.limits[metric].uses_baseline:
        return None
    theirs = Results.of(0, {None: score.baseline, **score.baseline_scenarios}, {})
    return least_slack(theirs, metric, rules)
