"""Whether to ship, in words. The command line, the UI, the report and warnings all use these."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean

from ..config.corners import is_corner
from ..config.model import EvaluateConfig
from ..store.results import Finding, Played, Results
from ..store.state import State
from .attempts import plan_analyses, shortfall, under_way
from .beside import confirmed_pair, large_differences, peaks
from .findings import broken
from .nearest import shortfalls
from .rules import Rules, where
from .screening import compare, screen
from .standing import Criteria, Judged, Standing, judged, served

STANDINGS: dict[Standing | None, str] = {
    "fit": "fit",
    "no_rules": "no rules",
    "unproven": "unproven",
    "breach": "in breach",
    None: "",
}
_NAME_CASES = (
    "List the simulator's days or variants in env.cases, which keeps some apart for the test and "
    "claims what those show, or let its episodes vary with their seed."
)
MARKS = {"kept": "✓", "open": "?", "broken": "✗"}


@dataclass(frozen=True)
class Verdict:
    standing: Standing | None
    headline: str
    detail: str
    """The score, and what is wrong, if anything is."""
    advice: str = ""
    findings: list[Finding] = field(default_factory=list)
    """Of the promoted round, or without one of the last that was tried. Failures come first."""
    notes: list[str] = field(default_factory=list)
    """What decides nothing."""
    subject: Judged | None = None
    """The round that the findings are about, if they are under today's rules."""

    @property
    def differences(self) -> list[str]:
        """What it does quite otherwise than the baseline, though no rule forbids it."""
        fresh = self.subject and self.subject.confirmation
        return large_differences(fresh) if fresh else []

    @property
    def statement(self) -> str:
        """With the evidence of a round that is fit."""
        said = [self.headline, self.detail]
        for each in self.findings if self.standing == "fit" else ():
            if each.scenario is None:
                said.append(sentence(each.text))
            elif is_corner(each.scenario):
                said.append(f"The worst corner of env.randomize: {each.text}.")
        differences = self.differences if self.findings and self.standing == "fit" else []
        return " ".join(said + differences)

    def __str__(self) -> str:
        return f"{self.statement} {self.advice}".strip()


def verdict(state: State, url: str = "RUN", round: int | None = None) -> Verdict:
    """On the promoted round, or on this one. `url` goes into the commands that it advises."""
    now = judged(state, round) if round else served(state)
    address = shlex.quote(url)
    if now is None:
        return _nothing_promoted(state, address)
    promoted = now.round == state.promoted_round
    role = "not promoted" if not promoted else "pinned" if state.pinned else "promoted"
    opening = f"Round {now.round} is {role}"
    yes, no = ("and", "but") if promoted else ("but", "and")
    if now.score is None and not now.breach:
        return Verdict(
            now.standing,
            f"{opening}, {no} not yet judged under today's rules.",
            "It has no score under the present limits, scenarios, baseline, metric and code.",
            f"To judge it: tqcflow certify {address}",
        )
    findings, notes = _findings(now)
    notes += _how_it_was_played(state)

    score = f"It has {describe_score(now.score, now.rules.metric)}." if now.score else ""
    if now.confirmation:
        score = confirmed_pair(now.confirmation, now.rules) or score
    faults = sentence(
        now.breach or _not_shown(now) or "it has not been confirmed on fresh episodes"
    )
    if now.standing == "no_rules":
        notes.append("No limit or baseline is set, so nothing says whether that is good enough.")
        words = f"{opening}.", score, ""
    elif now.standing == "fit":
        sure = f"It was confirmed at a confidence of {100 * now.rules.confidence:g}%."
        detail = " ".join([score, sure, *_trained_in(state)])
        words = f"{opening}, {yes} fit to ship.", detail, ""
    elif now.holds:
        detail = f"{faults} {score} {_NAME_CASES}"
        words = f"{opening}, {no} not shown to be fit.", detail, ""
    elif now.breach:
        advise = _after_breach if now.standing == "breach" else _to_confirm
        words = f"{opening}, {no} in breach.", f"{faults} {score}", advise(state, now, address)
    else:
        advice = _to_confirm(state, now, address)
        words = f"{opening}, {no} not shown to be fit.", f"{faults} {score}", advice
    return Verdict(now.standing, *words, findings, notes, now)


def describe_score(results: Results, metric: str = "mean") -> str:
    """From the seeds that did not pick the round, if it has played those."""
    played = results.held_out or results.scores
    count = len(played.returns)
    kind = "held-out episode" if results.held_out else "episode"
    text = f"a mean return of {played.mean:.5g} over {count} {kind}{'s' if count > 1 else ''}"
    if count > 1 and (ends := played.intervals.get("mean")):
        text += f" (95% interval {ends[0]:.5g} to {ends[1]:.5g})"
    value = played.metrics()[metric]
    if metric == "success_rate":
        return f"{text}, and a success rate of {value:.0%}"
    name = metric.replace("_", " ")
    return text if metric == "mean" else f"{text}, and its {name} is {value:.5g}"


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."


def failure_notes(results: Results) -> Iterator[str]:
    sets: list[tuple[str, Played | None]] = [(" on the held-out seeds", results.held_out)]
    sets += [(where(scenario), played) for scenario, played, _ in results.conditions()]
    for place, played in sets:
        if played and (failed := len(played.failed_episodes)):
            yield f"The simulator failed in {failed} of {played.count} evaluation episodes{place}."


def _nothing_promoted(state: State, address: str) -> Verdict:
    headline = "No round is promoted, so there is nothing to ship."
    newest = next(filter(None, (each.evaluation for each in reversed(state.rounds))), None)
    if newest is None:
        advice = f"Train on: tqcflow train --run {address} --more 1"
        return Verdict(None, headline, "No round has been scored yet.", advice)
    last = state.attempts[-1] if state.attempts else None
    tried = judged(state, last.round) if last and last.after >= newest.round else None
    if tried and tried.confirmation and tried.confirmation.decision:
        subject = tried
        reason = tried.confirmation.decision[1]
    else:
        subject = judged(state, newest.round)
        reason = newest.reason
    pinning = f"tqcflow promote {address} --round {subject.round}"
    advice = f"Train on, or change the rules. To serve it all the same: {pinning}"
    if subject.standing in ("fit", "no_rules"):
        advice = f"To serve it: {pinning}"
    elif subject.standing == "unproven" and (
        subject.confirmation or newest.candidate or _manual(state)
    ):
        advice = f"{_to_confirm(state, subject, address)} To serve it all the same: {pinning}"
    missed = shortfalls(state)
    detail = " ".join(
        [f"Round {subject.round} was not promoted: {reason}.", *(x.text for x in missed)]
    )
    if missed and subject.standing not in ("fit", "no_rules"):
        advice = f"{missed[0].advice} To serve it all the same: {pinning}"

    if subject.score:
        return Verdict(None, headline, detail, advice, *_findings(subject), subject)
    then = Rules.of(state.configs[newest.config])
    return Verdict(None, headline, detail, advice, _unconfirmed(newest, then), _notes(newest, then))


def _trained_in(state: State) -> Iterator[str]:
    """A scenario is a condition to meet, and is easily taken for a hold-out."""
    scenarios = Criteria.today(state).config["evaluate"]["scenarios"]
    if names := sorted(state.collected_in.intersection(scenarios)):
        cases = Criteria.today(state).rules.by_cases
        kept_apart = (
            "though never on a test case" if cases else "so that is no hold-out (see env.cases)"
        )
        yield f"Training also collected in scenario {' and '.join(names)}, {kept_apart}."


def _how_it_was_played(state: State) -> Iterator[str]:
    if state.code and (names := [name for name, changes in state.code.wrappers.items() if changes]):
        yield (
            f"It was judged inside {', '.join(names)}, which change observations or actions. No "
            "export holds them, so the target must do what they do, unless they model the plant."
        )


def _not_shown(now: Judged) -> str:
    return "; ".join(each.text for each in now.findings if each.status == "open")


def _to_confirm(state: State, now: Judged, address: str) -> str:
    command = f"tqcflow certify {address} --round {now.round}"
    settings = _settings(state)
    number = len(state.attempts) + 1
    may_begin = settings.has_rules and not under_way(state)
    if may_begin and not plan_analyses(settings, number, state.test_cases):
        return sentence(shortfall(settings, number, state.test_cases).removesuffix("."))
    if now.confirmation and now.rules.by_cases:
        return "Train on, or add test cases to env.cases."
    if now.confirmation:
        more = f"--episodes {4 * now.confirmation.scores.count}"
        return f"Train on, or let more episodes decide: {command} {more}."
    return f"To confirm it: {command}."


def _after_breach(state: State, now: Judged, address: str) -> str:
    if now.round != state.promoted_round:
        return "Train on, or change the rules."
    if state.pinned:
        return f"It is still served. Pin another round: tqcflow promote {address} --round N"
    refused = "load_policy and export refuse it, unless you name or pin it."
    if _manual(state):
        return f"{refused} Pin another round: tqcflow promote {address} --round N"
    return f"{refused} Train on: any round that is confirmed replaces it."


def _findings(now: Judged) -> tuple[list[Finding], list[str]]:
    known = {(each.rule, each.scenario) for each in now.findings}
    seen = _unconfirmed(now.score, now.rules) if now.score else []
    at_corners = {rule for rule, scenario in known if is_corner(scenario)}
    seen = [x for x in seen if not (is_corner(x.scenario) and x.rule in at_corners)]
    found = [*now.findings, *(x for x in seen if (x.rule, x.scenario) not in known)]
    found.sort(key=lambda each: (each.status != "broken", each.status == "kept"))
    complete = now.findings and len(broken(now.findings)) < len(now.findings)
    notes = [*peaks(now.confirmation, now.rules)] if now.confirmation else []
    return found, notes + (_notes(now.score, now.rules, not complete) if now.score else [])


def _unconfirmed(score: Results, rules: Rules) -> list[Finding]:
    """How the fixed seeds look, which shows nothing either way."""
    return [
        each.model_copy(update={"status": "open", "text": f"on the fixed seeds, {each.text}"})
        for each in sorted(screen(score, rules), key=lambda each: each.status == "kept")
    ]


def _notes(score: Results, rules: Rules, with_scenarios: bool = True) -> list[str]:
    notes = list(failure_notes(score))
    for scenario, played, baseline in score.conditions() if with_scenarios else ():
        if scenario is not None and baseline and not is_corner(scenario):
            found = compare(played, baseline, "the baseline", rules.metric, scenario)
            notes.append(f"On the fixed seeds, {found.text}.")
    if bounded := score.scores.infos.get("bounded"):
        theirs = score.baseline and score.baseline.infos.get("bounded")
        beside = f", and for the baseline in {fmean(theirs):.1%}" if theirs else ""
        share = f"{fmean(bounded):.1%} of steps{beside}"
        notes.append(f"On the fixed seeds, policy.bounds set the action in {share}.")
    if score.baseline:
        notes.append(f"The baseline is {rules.baseline}.")
    return notes


def _settings(state: State) -> EvaluateConfig:
    assert state.current
    known = EvaluateConfig.model_fields
    stored = state.current.config["evaluate"].items()
    return EvaluateConfig.model_validate({key: value for key, value in stored if key in known})


def _manual(state: State) -> bool:
    return _settings(state).promote == "manual"
