"""Which limits no round has kept, and how near the run has come."""

from collections.abc import Iterator

from ..store.results import Results, Scores
from ..store.state import State
from .rules import Rules, describe_figure, describe_limit
from .screening import least_slack
from .standing import Terms

_NEWEST = 100  # rounds


def never_kept(state: State) -> Iterator[str]:
    """A sentence for each such limit, once several rounds have been scored."""
    terms = Terms.today(state)
    newest = range(1, len(state.rounds) + 1)[-_NEWEST:]
    scores = {number: score for number in newest if (score := terms.score(state, number))}
    for figure, limit in terms.rules.limits.items() if len(scores) > 1 else ():
        slacks = {number: least_slack(x, figure, terms.rules) for number, x in scores.items()}
        misses = {number: -slack for number, slack in slacks.items() if slack is not None}
        nearest = min(misses, key=misses.__getitem__, default=None)
        if nearest and misses[nearest] > 0:
            yield (
                f"None of the last {len(scores)} scored rounds has kept its "
                f"{describe_figure(figure, limit)} {describe_limit(limit)}: "
                f"round {nearest} came nearest, and missed by {misses[nearest]:.4g}."
                + _of_the_baseline(scores[nearest], figure, terms.rules)
            )


def _of_the_baseline(score: Results, figure: str, rules: Rules) -> str:
    if not score.baseline or rules.limits[figure].uses_baseline:
        return ""
    theirs = Results(
        scores=Scores(**dict(score.baseline), round=0), scenarios=score.baseline_scenarios
    )
    slack = least_slack(theirs, figure, rules)
    if slack is None:
        return ""
    if slack < 0:
        return f" The baseline misses it too, by {-slack:.4g}, so the plant may not allow it."
    return f" The baseline keeps it, with {slack:.4g} to spare."
