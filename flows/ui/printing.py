"""Runs and checks, written out for people."""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from rich import box
from rich.table import Table

from ...stages.promotion.rules import Rules, where
from ...stages.promotion.screening import screen
from ...stages.promotion.verdict import (
    STANDINGS,
    Verdict,
    describe_score,
    failure_notes,
    sentence,
    verdict,
)
from ...stages.report.plans import describe_newest_plan
from ...stages.report.summary import summarize
from ...stages.store.entries import Evaluation
from ...stages.store.results import Finding
from ...stages.store.run import Run
from .terminal import stdout

if TYPE_CHECKING:
    from ...stages.diagnostics.check import Report

COLUMNS = ("round", "steps", "updates", "critic loss", "actor loss", "alpha", "return", "baseline")


def columns(summary: dict[str, Any]) -> tuple[str, ...]:
    return COLUMNS if summary["config"]["evaluate"]["baseline"] else COLUMNS[:-1]


def round_rows(summary: dict[str, Any]) -> list[tuple[str, ...]]:
    """A row of COLUMNS for each round. With several policies, the metrics are the first one's."""
    rows = []
    for each in summary["rounds"]:
        metrics = next(iter((each["metrics"] or {}).values()), {})
        values = [metrics.get(name) for name in ("critic_loss", "actor_loss", "alpha")]
        values.append(each["evaluation"] and each["evaluation"]["mean"])
        baseline = each["evaluation"] and each["evaluation"]["baseline"]
        values.append(baseline and baseline["mean"])
        star = "* " if each["round"] == summary["promoted_round"] else ""
        counts = ("" if n is None else f"{n:,}" for n in (each["env_steps"], each["updates"]))
        numbers = ("" if x is None else f"{x:.5g}" for x in values)
        rows.append((f"{star}{each['round']}", *counts, *numbers)[: len(columns(summary))])
    return rows


def print_run(run: Run) -> None:
    summary = summarize(run.state)
    words = verdict(run.state, run.url)
    config = summary["config"]
    stdout.print(f"{run.url}: {config['env']['id']}, seed {config['seed']}")
    _print_table(columns(summary), round_rows(summary))
    if plan := describe_newest_plan(run.state):
        stdout.print("\n  ".join([f"The plan of round {run.state.last_trained}:", *plan]))

    for each in summary["reruns"]:
        settings = ", ".join(f"{key}={json.dumps(x)}" for key, x in each["settings"].items())
        stdout.print(f"Round {each['round']} {each['stage']} ran with {settings}.")
    for each in summary["imports"]:
        stdout.print(f"Round {each['round']} takes in {each['name']}: {each['rows']:,} rows.")
    if failed := sum(each["failed_episodes"] for each in summary["rounds"]):
        stdout.print(f"Episodes skipped because the simulator failed: {failed:,}.")
    scored = [each for each in summary["rounds"] if each["evaluation"]]
    if failed := sum(_failed_episodes(each["evaluation"]) for each in scored):
        stdout.print(f"Evaluation episodes in which the simulator failed: {failed:,}.")
    if (
        scored
        and summary["promoted_round"] not in (None, scored[-1]["round"])
        and not scored[-1]["evaluation"]["promoted"]
    ):
        reason = scored[-1]["evaluation"]["reason"]
        stdout.print(f"Round {scored[-1]['round']} was not promoted: {reason}.")
    _print_findings(words.findings, [*words.differences, *words.notes])
    stdout.print(policy_line(run, with_evidence=False))


def print_verdict(words: Verdict) -> None:
    _print_findings(words.findings, [*words.differences, *words.notes])
    stdout.print(f"{words.headline} {words.detail} {words.advice}".strip())


def print_runs(runs: list[dict[str, Any]], folder: str) -> None:
    rows = [
        (
            each["run"].removeprefix(f"{folder}/"),
            each["env"],
            *(f"{each[key]:,}" for key in ("rounds", "env_steps")),
            str(each["promoted_round"] or ""),
            "" if each["held_out_mean"] is None else f"{each['held_out_mean']:.5g}",
            STANDINGS[each["standing"]],
        )
        for each in runs
        if "error" not in each
    ]
    if rows:
        _print_table(("run", "simulator", "rounds", "steps", "promoted", "return", ""), rows)
    for each in runs:
        if "error" in each:
            stdout.print(each["error"])
    if not runs:
        stdout.print(f"There is no run in {folder}.")


def policy_line(run: Run, with_evidence: bool = True) -> str:
    """The verdict, and how to load what is served."""
    words = verdict(run.state, run.url)
    text = str(words if with_evidence else replace(words, findings=[]))
    if words.standing is None or (words.standing == "breach" and not run.state.pinned):
        return text
    code = f"from tqcflow.stages import load_policy; policy = load_policy({run.url!r})"
    return f"{text}\nLoad it: {code}" if words.advice else f"{text} Load it: {code}"


def print_evaluation(evaluation: Evaluation, rules: Rules) -> None:
    stdout.print(f"Round {evaluation.round} has {describe_score(evaluation, rules.metric)}.")
    metrics = list(dict.fromkeys([rules.metric, "mean", *rules.limits]))
    rows = []
    for scenario, played, baseline in evaluation.conditions():
        values = [played.metrics()[metric] for metric in metrics]
        if baseline:
            values.append(baseline.metrics()[rules.metric])
        name = where(scenario).removeprefix(" in ").removeprefix(" at the ") or "deciding seeds"
        rows.append((name, str(len(played.returns)), *(f"{x:.5g}" for x in values)))
    baseline = [f"baseline's {rules.metric}"] if evaluation.baseline else []
    _print_table(["", "episodes", *metrics, *baseline], rows)
    _print_findings(screen(evaluation, rules), failure_notes(evaluation))


def _failed_episodes(evaluation: dict[str, Any]) -> int:
    sets = [evaluation, evaluation["held_out"], *evaluation["scenarios"].values()]
    return sum(played["failed_episodes"] for played in sets if played)


def _print_findings(found: Iterable[Finding], notes: Iterable[str]) -> None:
    marks = {"kept": "kept", "open": "open", "broken": "BROKEN"}
    for each in found:
        stdout.print(f"{marks[each.status]:<6} {sentence(each.text)}")
    for note in notes:
        stdout.print(note)


def _print_table(header: Iterable[str], rows: Iterable[tuple[str, ...]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in header:
        table.add_column(name, justify="right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    stdout.print(table, soft_wrap=False)


def print_check(report: "Report", store: str) -> None:
    asked = report.config["rollout"]["steps"]
    seconds = report.round_seconds
    length = report.episode_length
    episodes = f"episodes of {length:,.0f} steps" if length else "no episode ended"
    parts = ", ".join(f"{stage} {time:.2g} s" for stage, time in seconds.items())
    lines = [
        (
            "simulator",
            f"{report.config['env']['id']}: {report.simulator_steps_per_second:,.0f} steps/s, "
            f"{episodes}",
        ),
        *(("policy", f"{name}: {spaces}") for name, spaces in report.spaces.items()),
        ("learner", report.learner),
        ("store", f"{store} can hold a run"),
        (
            "a round",
            f"about {report.round_steps:,} steps (an overshoot of "
            f"{max(report.round_steps - asked, 0):,}) and {report.round_updates:,} updates",
        ),
        ("its time", f"about {sum(seconds.values()):.1f} s: {parts}"),
    ]
    if report.confirmation_episodes:
        most = report.config["evaluate"]["max_episodes"]
        each = f"{report.confirmation_episodes:,} fresh episodes in each condition"
        time = f"about {report.confirmation_seconds:,.1f} s"
        lines.append(("confirming", f"{each}, {time}; up to {most:,} episodes if it is close"))
    for label, text in lines:
        stdout.print(f"{label:<10} {text}")
