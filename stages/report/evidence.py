"""What a colleague signs for: how a round was confirmed, what was played, and two episodes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..config.values import is_signal
from ..promotion.episodes import Episodes
from ..promotion.rules import Rules, describe_limit, where
from ..promotion.standing import Judged
from ..store.entries import Confirmation
from ..store.results import Response, Results, Signal, Trace
from ..store.run import Run
from .charts import Level, Points, Series, limit_levels, line_chart, time_axis
from .drawn import drawn_charts
from .summary import summarize_confirmation

_OF_THE_RETURN = ("mean", "iqm", "worst_tenth", "min", "max")


@dataclass(frozen=True)
class Dossier:
    """The charts are SVG."""

    round: int
    rules: dict[str, str]
    """What each finding's rule asks for."""
    played: list[tuple[str, str]]
    differences: list[str]
    drawn: list[str]
    """Against each argument of `env.randomize`."""
    episodes: list[tuple[str, list[str]]]
    """A title, and a chart of each signal."""
    confirmation: dict[str, Any]
    """As `show --json` has it."""
    responses: list[str]


def read_dossier(run: Run, subject: Judged) -> Dossier | None:
    """None, unless the round has been through a confirmation under today's rules."""
    entry = subject.confirmation and run.log.read(subject.confirmation.entry)
    if not isinstance(entry, Confirmation):
        return None
    rules = subject.rules
    asked = {name: _asked(name, rules) for name in rules.limits}
    asked["baseline"] = f"against {rules.baseline}"
    asked["failed_episodes"] = "the simulator's failures"
    period = run.config().env.period
    episodes = [(_title(each), [*_signals(each, rules, period)]) for each in entry.traces]
    responses = [*map(_response, entry.study.responses if entry.study else ())]

    played = _played(run, entry, rules)
    drawn = drawn_charts(run.config(entry.config), entry, rules)
    return Dossier(
        subject.round,
        asked,
        [*played],
        [*_differences(entry)],
        [*drawn],
        episodes,
        summarize_confirmation(subject) or {},
        responses,
    )


def _asked(name: str, rules: Rules) -> str:
    limit = rules.limits[name]
    of = limit.of or ("last" if is_signal(name) else None)
    steps = "" if not of else " (at the last step)" if of == "last" else f" ({of} over steps)"
    text = f"{name}{steps} {describe_limit(limit)}"
    if not limit.on_each_episode(name):
        return text
    share = f"{100 * (1 - limit.rate):g}% of episodes" if limit.rate else "every episode"
    return f"{text}, in {share}"


def _played(run: Run, entry: Confirmation, rules: Rules) -> Iterator[tuple[str, str]]:
    train = run.state.trained(entry.round)
    count = entry.scores.count
    assert train
    assert run.state.code
    yield "date", f"{entry.time[:16].replace('T', ' ')} UTC"
    series = f"confirm-{entry.attempt}"
    yield "episodes", f"{series}-0 to {series}-{count - 1}, in each condition"
    if entry.significance:
        whole = f"of the {100 * (1 - rules.confidence):g}% that the whole run may take"
        share = f"{100 * entry.significance:.2g}%"
        yield "significance level", f"attempt {entry.attempt} took {share} here, {whole}"
    yield "config", entry.config
    yield "round's digest", train.digest
    for name, checkpoint in train.checkpoint.items():
        yield f"SHA-256 of policy {name}", checkpoint.policy.sha256
    for name, version in run.state.code.parts.items():
        yield f"code: {name}", version
    yield "played with", ", ".join(f"{name} {version}" for name, version in entry.versions.items())


def _differences(results: Results) -> Iterator[str]:
    for scenario, ours, theirs in results.conditions():
        leads = np.sort(Episodes.pairs(ours, theirs).differences("mean"))
        if len(leads):
            points = [*zip(np.linspace(0, 100, len(leads)).tolist(), leads.tolist(), strict=True)]
            ahead = f"ahead in {(leads > 0).sum():,} of {len(leads):,}"
            title = f"Lead in return{where(scenario)}: {ahead}"
            levels = [Level("baseline", "equal at", 0), Level("mean", "mean", float(leads.mean()))]
            axis = "% of episodes, worst first"
            yield line_chart(title, {"": Series(points)}, x_title=axis, levels=levels)


def _response(response: Response) -> str:
    series = {"policy": Series(response.policy), "baseline": Series(response.baseline)}
    title = f"Mean {response.action} against {response.signal}"
    return line_chart(title, series, x_title=response.signal)


def _title(trace: Trace) -> str:
    kind = "A typical episode" if trace.kind == "typical" else "The worst episode"
    title = f"{kind}{where(trace.scenario)}: {trace.episode}, seed {trace.seed}"
    otherwise = "" if trace.repeats else ". It went otherwise when it was played again for this"
    return title + otherwise


def _signals(trace: Trace, rules: Rules, period: float | None) -> Iterator[str]:
    x_title, unit = time_axis(period)

    for name, signal in trace.policy.items():
        series = {"policy": Series(_points(signal, unit))}
        if name in trace.baseline:
            series["baseline"] = Series(_points(trace.baseline[name], unit))
        metrics = _OF_THE_RETURN if name == "return so far" else (name,)
        levels = []
        for metric in filter(rules.limits.__contains__, metrics):
            levels += limit_levels(rules.limits[metric], "" if metric == name else f"{metric} ")
        yield line_chart(name, series, x_title=x_title, levels=levels)


def _points(signal: Signal, unit: float) -> Points:
    return [(unit * (1 + n * signal.stride), value) for n, value in enumerate(signal.values)]
