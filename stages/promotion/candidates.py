"""Which round is judged next. It follows from the log alone, so a kill changes nothing."""

import math

from ..store.results import Results
from ..store.state import State
from .episodes import Episodes
from .findings import all_hold
from .rules import Rules
from .screening import against_round, least_slack, objections, on_equal_episodes
from .standing import Criteria, Judged, judged, reaches, served
from .statistics import mean_at_least

_GROWTH = 1.5
"""While it trains, a run grows by this factor between attempts, so that there are few."""
_LAST_ATTEMPTS = 5
"""How many candidates may fail when a flow run ends."""
_CLEARLY = 0.05


def due_review(state: State, ending: bool) -> int | None:
    """A round that must play the fixed seeds under today's rules. `ending`: the flow run is."""
    criteria = Criteria.today(state)
    wanted = [state.promoted_round]
    if ending and criteria.rules.exist and not _is_fit(served(state)):
        wanted += [best_ever(state), state.last_trained]
    return next((n for n in wanted if n and not criteria.score(state, n)), None)


def due_confirmation(state: State, ending: bool, stop_at: float | None = None) -> int | None:
    criteria = Criteria.today(state)
    promoted = served(state)
    if not criteria.rules.exist:
        return None
    if promoted and promoted.standing == "unproven" and not promoted.confirmation:
        return promoted.round
    if state.pinned or criteria.config["evaluate"]["promote"] == "manual" or not state.last_trained:
        return None
    if ending:
        return _last_try(state, promoted)
    newest = judged(state, state.last_trained)
    if not (newest.score and _untried(newest) and _would_win(newest, promoted)):
        return None
    if stop_at is not None and reaches(state, newest.round, stop_at):
        return newest.round
    if criteria.rules.by_cases:  # they can show only so much, so no attempt is spent on the way
        return None
    spaced = not state.attempts or newest.round >= _GROWTH * state.attempts[-1].after
    if not (spaced and _clearly_ahead(newest.score, promoted, criteria.rules.metric)):
        return None
    return next(x.round for x in ranked(state) if _untried(x) and _would_win(x, promoted))


def ranked(state: State) -> list[Judged]:
    """The rounds with a score under today's rules, best first.

    They are ranked by their worst margin where that is below 0, and otherwise by their score.
    """
    criteria = Criteria.today(state)
    rounds = [judged(state, number, criteria) for number in range(1, state.last_trained + 1)]
    bars = _bars(rounds)

    def merit(each: Judged) -> tuple[float, float, float, int]:
        assert each.score
        score = each.score.part(range(criteria.config["evaluate"]["episodes"]))
        if each.standing == "breach" or not score.scores.returns:
            return -math.inf, 0.0, 0.0, each.round
        metrics = score.scores.metrics()
        margin = min(_worst_margin(score, each.rules, bars), 0.0)
        return margin, metrics[each.rules.metric] or 0.0, metrics["mean"], each.round

    return sorted((each for each in rounds if each.score), key=merit, reverse=True)


def _worst_margin(score: Results, rules: Rules, bars: dict[str, float]) -> float:
    """Below 0 if its slack lies under a bar, and below −1 if it does not look fit."""
    if faults := objections(score, rules):
        return -1.0 - len(faults)
    slacks = {metric: least_slack(score, metric, rules) or 0.0 for metric in bars}
    return min((slacks[metric] / bar - 1 for metric, bar in bars.items()), default=0.0)


def _bars(rounds: list[Judged]) -> dict[str, float]:
    """By limit, the slack that a round needs on the fixed seeds, going by attempts that failed.

    The best round is often the boldest. One that failed a limit had too little slack, by about
    the spread of its episodes.
    """
    bars: dict[str, float] = {}
    for each in rounds:
        for metric in _failed_limits(each):
            if each.score and (slack := least_slack(each.score, metric, each.rules)) is not None:
                spread = Episodes.beside(each.score.scores).values(metric).std()
                bars[metric] = max(bars.get(metric, 0.0), slack + spread / 2)
    return {metric: bar for metric, bar in bars.items() if bar > 0}


def best_ever(state: State) -> int | None:
    """By each round's own evaluation, under whichever rules that was."""
    scored = [each.evaluation for each in state.rounds if each.evaluation]
    return max(scored, key=lambda each: each.scores.mean).round if scored else None


def _last_try(state: State, promoted: Judged | None) -> int | None:
    rounds = ranked(state)
    tries = [each for each in rounds if _tried_after(state, each, state.last_trained)]
    untried = [each for each in rounds if _untried(each) and each.round != state.promoted_round]
    hopeful = [each for each in untried if _would_win(each, promoted)]
    # A close call takes many episodes, and against the baseline the next best would be closer
    # still. But where limits are the trouble, it may strike a better balance.
    recent = (judged(state, each.round) for each in state.attempts[-_LAST_ATTEMPTS:])
    decisive = all(
        each.standing != "unproven" or each.holds or each == promoted for each in tries
    ) or (not _is_fit(promoted) and any(map(_failed_limits, recent)))
    if hopeful and decisive and len(tries) < _LAST_ATTEMPTS:
        return hopeful[0].round
    # A few fixed seeds can be unlucky, so with nothing to ship the best of the rest gets a try.
    return untried[0].round if untried and not tries and not _is_fit(promoted) else None


def _tried_after(state: State, each: Judged, round: int) -> bool:
    number = each.confirmation and each.confirmation.attempt
    return bool(number and state.attempts[number - 1].after == round)


def _failed_limits(each: Judged) -> list[str]:
    """The limits that its confirmation did not show to be kept."""
    findings = each.confirmation.findings if each.confirmation else []
    return [x.rule for x in findings if x.rule in each.rules.limits and not all_hold([x])]


def _is_fit(each: Judged | None) -> bool:
    return each is not None and each.holds


def _untried(each: Judged) -> bool:
    """A round that was fit but is not promoted may try again."""
    return each.holds or (each.standing == "unproven" and not each.confirmation)


def _would_win(each: Judged, promoted: Judged | None) -> bool:
    if not each.score or objections(each.score, each.rules):
        return False
    if promoted and promoted.score and _is_fit(promoted):
        return against_round(each.score, promoted.score, each.rules.metric).status == "kept"
    return True


def _clearly_ahead(score: Results, promoted: Judged | None, metric: str) -> bool:
    """Of the promoted round if that is fit, or else of the baseline."""
    opponent = score.baseline
    if promoted and promoted.score and _is_fit(promoted):
        score, theirs = on_equal_episodes(score, promoted.score)
        opponent = theirs.scores
    if opponent is None:
        return True
    leads = Episodes.pairs(score.scores, opponent).leads(metric)[1]
    return mean_at_least(leads, _CLEARLY) > 0
