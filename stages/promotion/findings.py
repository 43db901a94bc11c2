"""What a round's episodes show about each rule: that it is kept, that it is broken, or neither."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..config.corners import is_corner
from ..store.results import Finding, Results
from .episodes import Episodes, by_condition
from .rule_tests import SURELY, RuleTests, Said
from .rules import STATUSES, Rules, worst_corners

Conditions = dict[str | None, Episodes]


class Sample(NamedTuple):
    """Episodes of one round: an attempt's, or without one the fixed seeds'."""

    attempt: int | None
    results: Results
    significance: float = 0.0
    """The chance of a wrong verdict that it was allowed. With 0, it can only count against."""


def assess(samples: Sequence[Sample], rules: Rules, times: float = 1.0) -> list[Finding]:
    """A rule is kept if one attempt's fresh episodes show it, and all episodes together do too.

    Without such an attempt, only the broken rules are listed. With `times`, the findings are those
    that so many times as many episodes like these would give.
    """
    everything = by_condition([(each.attempt, each.results) for each in samples])
    picking = by_condition(
        [(None, each.results) for each in samples if each.attempt is None], False
    )
    tried: list[list[Finding]] = []
    for proof in (each for each in reversed(samples) if each.significance):
        fresh = by_condition([(proof.attempt, proof.results)])
        merged = {
            (x.rule, x.scenario): x
            for x in _findings(fresh, rules, proof.significance, times, picking)
        }
        for each in _findings(everything, rules, proof.significance, times):
            known = merged.get((each.rule, each.scenario))
            if not known or _gravity(each) > _gravity(known):
                merged[each.rule, each.scenario] = each
        tried.append(worst_corners([*merged.values()]))
        if all_kept(tried[-1]) or broken(tried[-1]):
            return tried[-1]
    if tried:
        return next(filter(all_hold, tried), tried[0])
    return worst_corners(broken(_findings(everything, rules, SURELY, times)))


def all_kept(findings: Sequence[Finding]) -> bool:
    return bool(findings) and all(each.status == "kept" for each in findings)


def all_hold(findings: Sequence[Finding]) -> bool:
    """Whether the rules are kept on the episodes that there are, even if those are too few."""
    return bool(findings) and all(each.status == "kept" or each.too_few for each in findings)


def broken(findings: Iterable[Finding]) -> list[Finding]:
    return [each for each in findings if each.status == "broken"]


def _gravity(finding: Finding) -> float:
    return STATUSES.index(finding.status) - 0.5 * finding.too_few


def _findings(
    conditions: Conditions,
    rules: Rules,
    significance: float,
    times: float,
    picking: Conditions | None = None,
) -> Iterator[Finding]:
    """With the episodes that did the `picking`, these are an attempt's, and copies do not count."""
    for scenario, episodes in conditions.items():
        noun = "test cases" if rules.by_cases and picking is not None else "episodes"
        tests = RuleTests(episodes, scenario, rules, significance, times, noun)
        said, too_few = tests.all(), {}
        if picking is not None and not rules.by_cases:
            known = set(picking[scenario].digests) if scenario in picking else set()
            said, too_few = _without_copies(tests, said, known)
        for rule, (status, text) in said.items():
            yield Finding(
                rule=rule,
                scenario=scenario,
                status="open" if rule in too_few else status,
                text=too_few.get(rule, text),
                slack=episodes.slack(rule, rules.limits[rule]) if rule in rules.limits else None,
                too_few=rule in too_few,
            )


def _without_copies(
    tests: RuleTests, said: dict[str, Said], known: set[str]
) -> tuple[dict[str, Said], dict[str, str]]:
    """What the distinct episodes show, and the words for each rule that only all of them keep.

    The estimates stay those of all episodes, since the copies tell how often each one comes.
    """
    episodes = tests.episodes
    played = len(episodes)
    distinct = round(episodes.distinct(known))
    if distinct == played:
        return said, {}
    different = round(episodes.distinct())
    # At a corner the usual conditions have shown variety, and a fixed test is its own whole truth.
    if is_corner(tests.scenario) or (tests.scenario is not None and different == 1):
        return replace(tests, noun=f"episodes ({different:,} distinct)").all(), {}
    times = max(episodes.distinct(known, tests.times), 1) / played
    counted = replace(tests, times=times, noun=f"episodes ({distinct:,} distinct and new)").all()
    there_are = f"{played:,} episodes were copies of only {different:,} distinct ones"
    if distinct < different:
        there_are += f", {different - distinct:,} of which had picked the round"
    too_few = {
        rule: f"it {'beats the baseline' if rule == 'baseline' else f'keeps the limit on {rule}'}"
        f"{tests.place}, but its {there_are}, which is too few to show that"
        for rule, (status, _) in said.items()
        if status == "kept" != counted[rule][0]
    }
    return counted, too_few
