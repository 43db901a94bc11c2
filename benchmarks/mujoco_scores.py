"""Returns on the five v4 MuJoCo tasks, and the score that sums them up, beside SBX.

Each run takes one core. Finished runs are kept in benchmarks/scores, and ours also continue from
their last round, so the command can be stopped and repeated. Delete a file to measure it anew.
"""

import argparse
import json
import os
import shutil
import subprocess
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from peers import HERE, peer_python

# The returns of a random policy, and of TD3 after a million steps, from SimbaV2 (arXiv 2502.15280).
TASKS = {
    "HalfCheetah-v4": (-289.4, 10574),
    "Hopper-v4": (18.8, 3226),
    "Walker2d-v4": (2.8, 3946),
    "Ant-v4": (-70.3, 3942),
    "Humanoid-v4": (120.4, 5165),
}
OURS = {"modern": {}, "classic": {"train.recipe": "classic"}, "large": {"preset": "large"}}
PEERS = {"SBX": [], "SBX-SimBa": ["--simba"]}
SEEDS = (20, 21, 22, 23, 24)  # the defaults were chosen on others
EVERY, EPISODES = 10_000, 5
Curve = dict[int, float]


def sbx_command(task: str, seed: int, steps: int, every: int) -> list[str]:
    from tqcflow.stages.config.resolve import resolve
    from tqcflow.stages.config.settings import Setting

    preset = resolve([Setting("env.id", task), Setting("train.recipe", "classic")])
    options = {
        "seed": seed,
        "steps": steps,
        "random-steps": preset.rollout.random_steps,
        "drop": preset.train.dropped_quantiles,
        "round": preset.rollout.steps,
        "score-every": every,
        "episodes": EPISODES,
    }
    return [
        peer_python(),
        str(HERE / "sbx_run.py"),
        task,
        *(f"--{k}={v}" for k, v in options.items()),
    ]


def sbx(name: str, task: str, seed: int, steps: int) -> Curve:
    printed = subprocess.check_output([*sbx_command(task, seed, steps, EVERY), *PEERS[name]])
    return json.loads(printed.splitlines()[-1])["curve"]


def ours(run: Path, task: str, seed: int, steps: int, settings: dict[str, Any]) -> Curve:
    """A point is the mean of the deciding and the held-out episodes of the newest policy."""
    from tqcflow.stages import TQCConfig
    from tqcflow.stages.store.run import Run

    config = TQCConfig().environment(task).general(seed=seed, rounds=10**6, **settings)
    config.evaluation(episodes=EPISODES, every=10).training(keep_learners=2)
    with config.build(run) as algorithm:
        log, curve = Run.existing(run).log, {}
        while log.refresh().steps_through(log.state.last_trained) < steps:
            algorithm.train()
    for each in log.state.rounds:
        if each.evaluation:
            returns = [*each.evaluation.scores.returns, *each.evaluation.held_out.returns]
            curve[log.state.steps_through(each.number)] = fmean(returns)
    if (last := log.state.steps_through(log.state.last_trained)) not in curve:
        from tqcflow.stages.evaluate.what_if import what_if

        scored, _ = what_if(Run.existing(run), log.state.last_trained, {})
        curve[last] = fmean([*scored.scores.returns, *scored.held_out.returns])
    return curve


def at(curve: Curve, steps: int) -> float:
    """Between the two nearest scores. Our rounds end with an episode, not on a round number."""
    return float(np.interp(steps, [*map(int, curve)], [*curve.values()]))


def saved(name: str, task: str, steps: int, seed: int) -> Path:
    return HERE / "scores" / f"{name}-{task}-{steps}-{seed}.json"


def curves(name: str, task: str, steps: int) -> list[Curve]:
    paths = sorted((HERE / "scores").glob(f"{name}-{task}-{steps}-*.json"))
    return [json.loads(path.read_text()) for path in paths]


def report(steps: int) -> None:
    """Of the runs that are finished."""
    from tqcflow.stages.report.charts import Series, line_chart

    print(f"| | {' | '.join(TASKS)} | score |\n" + "|---" * (len(TASKS) + 2) + "|")
    for name in *OURS, *PEERS:
        last = {task: [at(each, steps) for each in curves(name, task, steps)] for task in TASKS}
        cells = ["; ".join(f"{y:,.0f}" for y in row) for row in last.values()]
        shares = [
            (fmean(last[t]) - low) / (top - low) for t, (low, top) in TASKS.items() if last[t]
        ]
        if shares:
            score = f"{fmean(shares):.2f}" if len(shares) == len(TASKS) else ""
            print(f"| {name} | {' | '.join(cells)} | {score} |")
    for task in TASKS:
        series = {}
        for name in *OURS, *PEERS:
            if found := curves(name, task, steps):
                table = {x: [at(each, x) for each in found] for x in range(EVERY, steps + 1, EVERY)}
                points = [(x, fmean(row)) for x, row in table.items()]
                series[name] = Series(points, [(x, min(r), max(r)) for x, r in table.items()])
        if series and steps == 100_000:
            (HERE / "scores" / f"{task}.svg").write_text(line_chart(task, series))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument(
        "--only", nargs="*", choices=[*OURS, *PEERS], default=["modern"], help="none: only report"
    )
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--core", type=int, default=0, help="to run several commands at once")
    given = parser.parse_args()
    os.sched_setaffinity(0, {given.core})
    (HERE / "scores").mkdir(exist_ok=True)
    for seed, task, name in product(given.seeds, given.tasks, given.only):
        if (path := saved(name, task, given.steps, seed)).exists():
            continue
        if name in PEERS:
            path.write_text(json.dumps(sbx(name, task, seed, given.steps)))
            continue
        run = HERE / ".runs" / path.stem
        path.write_text(json.dumps(ours(run, task, seed, given.steps, OURS[name])))
        shutil.rmtree(run)
    report(given.steps)


if __name__ == "__main__":
    main()
