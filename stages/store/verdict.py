"""Whether to ship, in words. The command line, the UI, the report and warnings all use these."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from .checks import Check, checks, compare, where
from .entries import Played, Results
from .serving import Served, Standing, served
from .state import State


@dataclass(frozen=True)
class Verdict:
    standing: Standing
    headline: str
    detail: str
    """The score, and what is wrong, if anything is."""
    checks: list[Check]
    """Of the served round, or without one of the newest that was scored. Failures come first."""
    notes: list[str]
    """Findings that decide nothing."""
    advice: str

    def __str__(self) -> str:
        return " ".join(filter(None, (self.headline, self.detail, self.advice)))


def verdict(state: State, url: str = "RUN") -> Verdict:
    """`url` goes into the commands that it advises."""
    now, address = served(state), shlex.quote(url)
    if now.round is None:
        return _nothing_served(state, now, address)
    subject = f"Round {now.round} is {'pinned' if now.pinned else 'promoted'}"
    if now.judgement is None:
        return Verdict(
            "unjudged",
            f"{subject}, but not yet judged under today's rules.",
            "It has no score under the present limits, scenarios, baseline, metric and simulator.",
            checks=[],
            notes=[],
            advice=f"To judge it: tqcflow train --run {address} --rounds {state.last_trained}",
        )

    found, notes = _findings(now.judgement, now)
    score = f"It has {describe_score(now.judgement, now.rules.metric)}."
    if now.breach:
        advice = "It is still served. Train on: any round that keeps the rules replaces it."
        if now.pinned or _manual(state):
            advice = f"It is still served. Pin another round: tqcflow promote {address} --round N"
        detail = f"{sentence(now.breach)} {score}"
        return Verdict("breach", f"{subject}, but in breach.", detail, found, notes, advice)
    if not found:
        notes.append("No limit or baseline is set, so nothing says whether that is good enough.")
        return Verdict("fit", f"{subject}.", score, found, notes, "")
    return Verdict("fit", f"{subject}, and fit to ship.", score, found, notes, "")


def describe_score(results: Results, metric: str = "mean") -> str:
    """From the seeds that did not pick the round, if it has played those."""
    played = results.held_out or results.scores
    count, kind = len(played.returns), "held-out episode" if results.held_out else "episode"
    text = f"a mean return of {played.mean:.5g} over {count} {kind}{'s' if count > 1 else ''}"
    if count > 1 and (ends := played.intervals.get("mean")):
        text += f" (95% interval {ends[0]:.5g} to {ends[1]:.5g})"
    value = played.figures()[metric]
    if metric == "success_rate":
        return f"{text}, and a success rate of {value:.0%}"
    return (
        text if metric == "mean" else f"{text}, and its {metric.replace('_', ' ')} is {value:.5g}"
    )


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."


def failure_notes(results: Results) -> Iterator[str]:
    sets: list[tuple[str, Played | None]] = [(" on the held-out seeds", results.held_out)]
    sets += [(where(scenario), played) for scenario, played, _ in results.conditions()]
    for place, played in sets:
        if played and (failed := len(played.failed_episodes)):
            total = failed + len(played.returns)
            yield f"The simulator failed in {failed} of {total} evaluation episodes{place}."


def _nothing_served(state: State, now: Served, address: str) -> Verdict:
    headline = "No round is promoted, so there is nothing to ship."
    newest = next(filter(None, (each.evaluation for each in reversed(state.rounds))), None)
    if newest is None:
        advice = f"Train on: tqcflow train --run {address} --more 1"
        return Verdict("none", headline, "No round has been scored yet.", [], [], advice)
    detail = f"Round {newest.round} was not promoted: {newest.reason}."
    pinning = f"tqcflow promote {address} --round {newest.round}"
    advice = f"Train on, or change the rules. To serve it all the same: {pinning}"
    if _manual(state):
        advice = f"To serve it: {pinning}"
    then = Served(None, False, now.rules.of(state.configs[newest.config]), None, None)
    return Verdict("none", headline, detail, *_findings(newest, then), advice)


def _findings(results: Results, now: Served) -> tuple[list[Check], list[str]]:
    notes = list(failure_notes(results))
    for scenario, played, baseline in results.conditions():
        if scenario is not None and baseline:
            found = compare(played, baseline, "the baseline", now.rules.metric, where(scenario))
            notes.append(sentence(found.finding))
    if results.baseline:
        notes.append(f"The baseline is {now.rules.baseline}.")
    return sorted(checks(results, now.rules), key=lambda check: check.passed), notes


def _manual(state: State) -> bool:
    return bool(state.current and state.current.config["evaluate"]["promote"] == "manual")
