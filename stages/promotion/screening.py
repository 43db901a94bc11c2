"""How a score looks against the rules and another round. That picks, and proves nothing."""

from collections.abc import Iterator, Mapping

from ..config.model import Limit
from ..store.results import Finding, Played, Results
from .episodes import Episodes
from .rules import (
    TOLERATED_FAILURES,
    Rules,
    describe_limit,
    describe_mean,
    describe_metric,
    describe_share,
    where,
    worst_corners,
)


def screen(results: Results, rules: Rules) -> list[Finding]:
    """Each limit in each scenario, and then the baseline."""
    found = [
        finding
        for scenario, played, baseline in results.conditions()
        for finding in _limits(played, baseline, scenario, rules.limits_in(scenario))
    ]
    found = worst_corners(found)
    if results.baseline:
        opponent = results.baseline, results.baseline_scenarios
        found.append(_duel(results, *opponent, "the baseline", rules.metric))
    return found


def objections(results: Results, rules: Rules) -> list[str]:
    return [each.text for each in screen(results, rules) if each.status != "kept"]


def on_equal_episodes(first: Results, second: Results) -> tuple[Results, Results]:
    both = range(min(first.scores.count, second.scores.count))
    return first.part(both), second.part(both)


def against_round(ours: Results, theirs: Results, metric: str) -> Finding:
    """Whether we beat another round, on the episodes that both have played."""
    (ours, theirs), name = on_equal_episodes(ours, theirs), f"round {theirs.scores.round}"
    if _always_zero(ours) and _always_zero(theirs) and ours.scores.round > theirs.scores.round:
        return _finding("round", True, f"it is newer than {name}, and both always score 0")
    return _duel(ours, theirs.scores, theirs.scenarios, name, metric)


def compare(
    ours: Played, theirs: Played, name: str, metric: str, scenario: str | None = None
) -> Finding:
    """A tie goes to the higher mean, and then to the opponent."""
    new, old = ours.metrics(), theirs.metrics()
    metric = metric if new[metric] != old[metric] else "mean"
    a, b = new[metric] or 0.0, old[metric] or 0.0
    relation = "is above" if a > b else "is below" if a < b else "only equals"
    text = f"its {metric.replace('_', ' ')} of {a:.6g}{where(scenario)} {relation} {name}'s {b:.6g}"
    return _finding("baseline", a > b, text, scenario)


def _duel(
    ours: Results, theirs: Played, their_scenarios: Mapping[str, Played], name: str, metric: str
) -> Finding:
    """Failing in more episodes anywhere loses."""
    for scenario, played, _ in ours.conditions():
        opponent = theirs if scenario is None else their_scenarios.get(scenario, played)
        failed, their_failed = len(played.failed_episodes), len(opponent.failed_episodes)
        if failed > their_failed:  # leaving those out would flatter a policy that breaks it
            episodes = f"{failed} of its episodes{where(scenario)}"
            text = f"the simulator failed in {episodes}, and {their_failed} of {name}'s"
            return _finding("failed_episodes", False, text, scenario)
    if not (ours.scores.returns and theirs.returns):
        text = f"the simulator failed in all of {name}'s episodes"
        return _finding("failed_episodes", bool(ours.scores.returns), text)
    return compare(ours.scores, theirs, name, metric)


def _always_zero(results: Results) -> bool:
    """As in self-play of a zero-sum game, where a tie would serve the first round for ever."""
    return not any(
        any(played.returns) or any(played.successes) or played.failed_episodes
        for _, played, _ in results.conditions()
    )


def _limits(
    played: Played, baseline: Played | None, scenario: str | None, limits: Mapping[str, Limit]
) -> Iterator[Finding]:
    failed = len(played.failed_episodes)
    place = where(scenario)
    if limits and failed > TOLERATED_FAILURES * played.count:
        episodes = f"{failed} of its {played.count} episodes{place}"
        text = f"the simulator failed in {episodes}, too many to judge the limits"
        yield _finding("failed_episodes", False, text, scenario)
    episodes = Episodes.beside(played, baseline)
    for metric, limit in limits.items() if played.returns else ():
        slack = episodes.slack(metric, limit)
        passed = slack is None or slack >= 0
        judged = episodes.paired() if limit.uses_baseline else episodes
        text = _words(judged, metric, limit, place, passed)
        yield _finding(metric, passed, text, scenario).model_copy(update={"slack": slack})


def _words(episodes: Episodes, metric: str, limit: Limit, place: str, passed: bool) -> str:
    if not len(episodes):
        return f"it has no episode{place} to judge {metric} by"
    if limit.on_each_episode(metric):
        inside = int((episodes.excess(metric, limit) <= 0).sum())
        stated = f"its {describe_metric(metric, limit)}{place} was {describe_limit(limit)}"
        only = "only " if inside and not passed else ""
        return f"{stated} in {only}{describe_share(inside, len(episodes))} episodes"
    value = episodes.metric(metric)
    stated = f"its {describe_mean(metric, limit)} of {value:.6g}{place}"
    for _, end, sign, _, side in limit.ends:
        level = episodes.metric(metric, theirs=True) if end == "baseline" else end
        name = f"the baseline's {level:.6g}" if end == "baseline" else f"the limit of {level:g}"
        if sign * (value - level) > 0:
            return f"{stated} is {side} {name}"
    return f"{stated} keeps the limit of {describe_limit(limit)}"


def least_slack(results: Results, metric: str, rules: Rules) -> float | None:
    """In the condition that comes nearest to the limit."""
    slacks = (
        Episodes.beside(played, baseline).slack(metric, rules.limits[metric])
        for scenario, played, baseline in results.conditions()
        if metric in rules.limits_in(scenario)
    )
    return min((each for each in slacks if each is not None), default=None)


def _finding(rule: str, passed: bool, text: str, scenario: str | None = None) -> Finding:
    return Finding(rule=rule, scenario=scenario, status="kept" if passed else "broken", text=text)
