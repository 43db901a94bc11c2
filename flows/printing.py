"""Runs and checks, written out for people."""

from typing import TYPE_CHECKING, Any

from rich import box
from rich.table import Table

from .terminal import stdout

if TYPE_CHECKING:
    from ..stages.check import Report

COLUMNS = ("round", "steps", "updates", "critic loss", "actor loss", "alpha", "return")


def round_rows(summary: dict[str, Any]) -> list[tuple[str, ...]]:
    """A row of COLUMNS for each round. With several policies, the metrics are the first one's."""
    rows = []
    for own in summary["rounds"]:
        metrics = next(iter((own["metrics"] or {}).values()), {})
        figures = [metrics.get(name) for name in ("critic_loss", "actor_loss", "alpha")]
        figures.append(own["evaluation"] and own["evaluation"]["mean"])
        star = "* " if own["round"] == summary["promoted_round"] else ""
        counts = ("" if n is None else f"{n:,}" for n in (own["env_steps"], own["updates"]))
        numbers = ("" if x is None else f"{x:.5g}" for x in figures)
        rows.append((f"{star}{own['round']}", *counts, *numbers))
    return rows


def print_run(url: str, summary: dict[str, Any]) -> None:
    config = summary["config"]
    stdout.print(f"{url}: {config['env']['id']}, seed {config['seed']}")
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in COLUMNS:
        table.add_column(name, justify="right")
    for row in round_rows(summary):
        table.add_row(*row)
    stdout.print(table, soft_wrap=False)
    for each in summary["imports"]:
        stdout.print(f"Round {each['round']} takes in {each['name']}: {each['rows']:,} rows.")
    if failed := sum(own["failed_episodes"] for own in summary["rounds"]):
        stdout.print(f"Episodes skipped because the simulator failed: {failed:,}.")
    scored = [own for own in summary["rounds"] if own["evaluation"]]
    if scored and not (newest := scored[-1]["evaluation"])["promoted"]:
        stdout.print(f"Round {scored[-1]['round']} was not promoted: {newest['reason']}.")
    stdout.print(policy_line(url, summary))


def policy_line(url: str, summary: dict[str, Any]) -> str:
    number = summary["promoted_round"]
    if number is None:
        return f"{url} has no promoted policy yet."
    how = "pinned" if summary["pinned"] else "promoted"
    return (
        f"Round {number} is {how}{promoted_score(summary)}. "
        f"Load it: from tqcflow.stages import load_policy; policy = load_policy({url!r})"
    )


def promoted_score(summary: dict[str, Any]) -> str:
    """A clause. The score is from the seeds that did not pick the round, if it has those."""
    number = summary["promoted_round"]
    evaluation = next(own["evaluation"] for own in summary["rounds"] if own["round"] == number)
    if not evaluation:
        return ""
    if not (held_out := evaluation["held_out"]):
        return f", with a mean return of {evaluation['mean']:.5g}"
    low, high = held_out["intervals"]["mean"]
    return (
        f", with a mean return of {held_out['mean']:.5g} over {len(held_out['returns'])} held-out "
        f"episodes (95% interval {low:.5g} to {high:.5g})"
    )


def print_check(report: "Report", store: str) -> None:
    asked, seconds = report.config["rollout"]["steps"], report.round_seconds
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
    for label, text in lines:
        stdout.print(f"{label:<10} {text}")
