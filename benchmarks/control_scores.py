"""Default settings on TargetGym's process plants and on DeepMind Control.

Each suite has an environment of its own, and each run takes one core. Finished runs are kept in
benchmarks/scores and others continue from their last round, so the command can be repeated.
"""

import argparse
import json
import os
import shutil
import subprocess
from itertools import product
from pathlib import Path
from statistics import fmean

from peers import HERE, peer_python
from scoring import fresh_scores

# TargetGym's own returns of its PID and its MPC, on seeds 0 to 9.
PLANTS = {
    "cstr": (89.36, 94.65),
    "four_tank": (388.52, 446.93),
    "ph_neutralization": (226.06, 260.74),
    "distillation": (122.15, 154.63),
    "boiler_drum": (247.66, 303.02),
}
CONTROL = ("pendulum-swingup", "cartpole-swingup_sparse", "cheetah-run", "walker-run")
RESIDUAL = 0.25  # what `tqcflow init` offers
# By variant: its environment, its tasks, and the decisions that a run may take.
VARIANTS = {
    "residual": ("plants", PLANTS, 60_000),
    "plain": ("plants", PLANTS, 60_000),
    "control": ("dmc", CONTROL, 50_000),
}


def saved(variant: str, task: str, seed: int) -> Path:
    return HERE / "scores" / f"{variant}-{task}-{seed}.json"


def train_and_score(variant: str, task: str, seed: int) -> None:
    """The mean return of the promoted policy on seeds 0 to 9, or null if none is promoted."""
    import suites

    from tqcflow.stages import TQCConfig, load_policy

    simulator = suites.Control if variant == "control" else suites.Plant
    config = TQCConfig().environment(simulator, kwargs={"name": task}).general(seed=seed)
    config.evaluation(every=5).training(keep_learners=2)
    if variant != "control":
        config.evaluation(baseline=f"suites:{task}_pid")
    if variant == "residual":
        config.policies(residual=RESIDUAL)
    run, budget = HERE / ".runs" / saved(variant, task, seed).stem, VARIANTS[variant][2]
    with config.build(run) as algorithm:
        done = sum(each["env_steps"] for each in algorithm.summary()["rounds"])
        # A round ends with an episode, so the last one begins early enough to stay in the budget.
        left = budget - done - (0 if variant == "control" else 1500)
        summary = (algorithm.learn(left, progress_bar=False) if left > 0 else algorithm).summary()
    score = None
    if summary["promoted_round"]:
        policy = load_policy(run, trust_code=True)
        score = fresh_scores(policy, simulator(task), episodes=10).mean()
    saved(variant, task, seed).write_text(json.dumps(score))
    shutil.rmtree(run)


def report(seeds: list[int]) -> None:
    for variant, (_, tasks, _) in VARIANTS.items():
        paths = {task: [saved(variant, task, seed) for seed in seeds] for task in tasks}
        found = {k: [json.loads(x.read_text()) for x in v if x.exists()] for k, v in paths.items()}
        cells = [
            "; ".join(f"{x:.1f}" if x else "none" if x is None else "0" for x in row)
            for row in found.values()
        ]
        print(f"\n| | {' | '.join(tasks)} |\n| {variant} | {' | '.join(cells)} |")
        if all(found.values()) and variant == "control":
            print(f"The mean is {fmean(map(fmean, found.values())):.0f}.")
        elif all(found.values()):  # where nothing is promoted, the PID stays
            gaps = [
                fmean(min(((pid if x is None else x) - pid) / (mpc - pid), 1) for x in found[task])
                for task, (pid, mpc) in PLANTS.items()
            ]
            shares = ", ".join(f"{x:.0%}" for x in gaps)
            print(f"Of the gap from PID to MPC, capped at MPC: {shares}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="*", choices=VARIANTS, default=VARIANTS, help="none: report"
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--core", type=int, default=0, help="to run several commands at once")
    parser.add_argument("--task", help=argparse.SUPPRESS)  # in the suite's environment
    given = parser.parse_args()
    if given.task:
        return train_and_score(given.only[0], given.task, given.seeds[0])
    os.sched_setaffinity(0, {given.core})
    for seed, variant in product(given.seeds, given.only):
        environment, tasks, _ = VARIANTS[variant]
        for task in (task for task in tasks if not saved(variant, task, seed).exists()):
            flags = [f"--only={variant}", f"--task={task}", f"--seeds={seed}"]
            subprocess.run([peer_python(environment), __file__, *flags], check=True)
    report(given.seeds)


if __name__ == "__main__":
    main()
