"""Learning curves on HalfCheetah-v5 and Hopper-v5, beside SBX at the same settings.

Each run takes one core. Finished runs are kept in benchmarks/scores, so the command can be stopped
and continued; empty that folder to measure anew. It ends by printing a table, and drawing the
curves into docs/.
"""

import argparse
import json
import os
import subprocess
import tempfile
from itertools import product
from pathlib import Path
from statistics import fmean

from peers import HERE, peer_python

TASKS, SEEDS, EVERY, EPISODES = ("HalfCheetah-v5", "Hopper-v5"), (0, 1, 2), 10_000, 5
Curve = dict[int, float]


def sbx_command(task: str, seed: int, steps: int, every: int) -> list[str]:
    from tqcflow.stages.config.resolve import resolve
    from tqcflow.stages.config.settings import Setting

    preset = resolve([Setting("env.id", task)])
    options = {
        "seed": seed,
        "steps": steps,
        "random-steps": preset.rollout.random_steps,
        "drop": preset.train.top_quantiles_to_drop_per_net,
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


def sbx(task: str, seed: int, steps: int) -> Curve:
    printed = subprocess.check_output(sbx_command(task, seed, steps, EVERY))
    return json.loads(printed.splitlines()[-1])["curve"]


def ours(task: str, seed: int, steps: int, **settings: int) -> Curve:
    from tqcflow.stages import TQCConfig

    config = TQCConfig().environment(task).general(seed=seed, **settings)
    config.evaluation(episodes=EPISODES)
    curve, done = {}, 0
    with tempfile.TemporaryDirectory() as run, config.build(run) as algorithm:
        while max(curve, default=0) < steps:
            result = algorithm.train()
            done += result["env_steps"]
            if result["evaluation"]:
                curve[done] = result["evaluation"]["mean"]
    return curve


def at(curve: Curve, steps: int) -> float:
    """Between the two nearest scores. Our rounds end with an episode, not on a round number."""
    import numpy as np

    return float(np.interp(steps, [*map(int, curve)], [*curve.values()]))


def saved(name: str, task: str, steps: int, seed: int) -> Path:
    return HERE / "scores" / f"{name}-{task}-{steps}-{seed}.json"


def report(steps: int) -> None:
    """Of the runs that are finished."""
    from tqcflow.stages.report.charts import Series, line_chart

    marks = range(EVERY, steps + 1, EVERY)
    print("| task | | last score of each seed | mean | mean of the curve |\n" + "|---" * 5 + "|")
    for task in TASKS:
        series = {}
        for name in TRAINERS:
            paths = [path for seed in SEEDS if (path := saved(name, task, steps, seed)).exists()]
            if not paths:
                continue
            table = {x: [at(json.loads(path.read_text()), x) for path in paths] for x in marks}
            points = [(x, fmean(row)) for x, row in table.items()]
            band = [(x, min(row), max(row)) for x, row in table.items()]
            series[f"{name} (seeds: {len(paths)})"] = Series(points, band)
            last, area = (
                "; ".join(f"{y:,.0f}" for y in table[marks[-1]]),
                fmean(y for _, y in points),
            )
            print(f"| {task} | {name} | {last} | {points[-1][1]:,.0f} | {area:,.0f} |")
        if series:
            (HERE.parent / "docs" / f"{task}.svg").write_text(
                line_chart(f"{task}: mean and range", series)
            )


def by_episode(task: str, seed: int, steps: int) -> Curve:
    """In the smallest rounds there are, to see what the preset's rounds cost."""
    return ours(task, seed, steps, **{"rollout.steps": 1, "evaluate.every": 30})


TRAINERS = {"tqcflow": ours, "SBX": sbx, "by-episode": by_episode}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument(
        "--only", nargs="*", choices=TRAINERS, default=TRAINERS, help="none: only draw"
    )
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--core", type=int, default=0, help="to run several commands at once")
    given = parser.parse_args()
    os.sched_setaffinity(0, {given.core})
    for task, seed, name in product(given.tasks, given.seeds, given.only):
        if (task, name) == ("HalfCheetah-v5", "by-episode"):
            continue  # the preset's round is one episode already
        if not (path := saved(name, task, given.steps, seed)).exists():
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps(TRAINERS[name](task, seed, given.steps)))
    report(given.steps)


if __name__ == "__main__":
    main()
