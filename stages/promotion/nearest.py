"""Which limits no round has kept, and how near the run has come."""

from collections.abc import Iterator

import numpy as np

from ..config.corners import is_corner
from ..config.model import Limit
from ..store.results import Results
from ..store.state import State
from .episodes import Episodes
from .rules import describe_figure, describe_limit
from .standing import Terms

_NEWEST = 100  # rounds


def never_kept(state: State) -> Iterator[str]:
    """A sentence for each such limit, once several rounds have been scored."""
    terms = Terms.today(state)
    newest = range(1, len(state.rounds) + 1)[-_NEWEST:]
    scores = {number: score for number in newest if (score := terms.score(state, number))}
    for figure, limit in terms.rules.limits.items() if len(scores) > 1 else ():
        misses = {number: miss(score, figure, limit) for number, score in scores.items()}
        nearest = min(misses, key=misses.__getitem__)
        if 0 < misses[nearest] < np.inf:
            yield (
                f"None of the last {len(scores)} scored rounds has kept its "
                f"{describe_figure(figure, limit)} {describe_limit(limit)}: "
                f"round {nearest} came nearest, and missed by {misses[nearest]:.4g}."
            )


def miss(score: Results, figure: str, limit: Limit) -> float:
    """How far the limit would have to move, in the worst condition. Below 0, there is room."""
    misses = []
    for scenario, played, baseline in score.conditions():
        if is_corner(scenario) and not (played.returns and limit.is_a_rate(figure)):
            continue

        if played.figures().get(figure) is None or (limit.uses_baseline and not baseline):
            return np.inf
        if limit.on_each_episode(figure):
            episodes = Episodes.of([(None, played, baseline)])
            excess = (episodes.paired() if limit.uses_baseline else episodes).excess(figure, limit)
            misses += np.sort(excess)[::-1][int((limit.rate or 0) * len(excess)) :][:1].tolist()
            continue
        for end, sign in (limit.min, -1), (limit.max, 1):
            level = baseline.figures()[figure] if baseline and end == "baseline" else end
            if isinstance(level, float):
                misses.append(sign * (played.figures()[figure] - level))
    return max(misses, default=np.inf)
