"""How much sooner than SBX we reach the return that it has after 100,000 steps.

The returns and steps come from the curves that mujoco_scores.py saved. The times are taken here,
in turn, on every core that the command may use. Run it on a quiet machine.
"""

import argparse
import json
import tempfile
from statistics import fmean

from cheetah_run import our_seconds, timed, warm_up
from machine import describe_machine
from mujoco_scores import EVERY, TASKS, at, curves, sbx_command
from servers import isolate

STEPS, SHORT = 100_000, 20_000


def mean_return(name: str, task: str, steps: int) -> float:
    return fmean(at(curve, steps) for curve in curves(name, task, STEPS))


def sbx_seconds(task: str) -> float:
    """Scaled from steady steps, and so without its start-up, compiling and scoring."""
    printed = timed(sbx_command(task, 0, 4000, 2000))[1]
    return STEPS * json.loads(printed.splitlines()[-1])["pace"]


def beside_default(tasks: list[str], folder: str) -> None:
    print("| task | SBX's return | its seconds | our steps | our seconds | times as soon |")
    print("|---" * 6 + "|")
    for task in tasks:
        goal, theirs = mean_return("SBX", task, STEPS), sbx_seconds(task)
        scored = range(EVERY, STEPS + 1, EVERY)
        if steps := next((n for n in scored if mean_return("modern", task, n) >= goal), 0):
            ours = our_seconds(task, f"{folder}/{task}", steps)
            cells = f"{steps:,} | {ours:.0f} | {theirs / ours:.1f}"
        else:
            cells = "not reached | |"
        print(f"| {task} | {goal:,.0f} | {theirs:.0f} | {cells} |", flush=True)


def beside_simba(tasks: list[str], folder: str) -> None:
    """Scaling a short run counts our start-up five times, which gives SimBa a little more time."""
    print("| task | seconds | our return | SimBa's steps | its best return |\n" + "|---" * 5 + "|")
    for task in tasks:
        seconds = our_seconds(task, f"{folder}/{task}", SHORT) * STEPS / SHORT
        printed = timed([*sbx_command(task, 0, STEPS, 1000), "--simba", f"--seconds={seconds}"])[1]
        curve = json.loads(printed.splitlines()[-1])["curve"]
        figures = seconds, mean_return("modern", task, STEPS), max(map(int, curve))
        cells = " | ".join(f"{x:,.0f}" for x in (*figures, max(curve.values())))
        print(f"| {task} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=[*TASKS])
    parser.add_argument(
        "--simba", action="store_true", help="give SBX's SimBa the time of our 100,000 steps"
    )
    given = parser.parse_args()
    needed = ("modern",) if given.simba else ("modern", "SBX")
    if missing := [(n, task) for n in needed for task in given.tasks if not curves(n, task, STEPS)]:
        parser.error("first run: mujoco_scores.py --only {} --tasks {}".format(*missing[0]))
    isolate()
    with tempfile.TemporaryDirectory() as folder:
        warm_up(folder)
        print(f"On {describe_machine()}:\n")
        (beside_simba if given.simba else beside_default)(given.tasks, folder)


if __name__ == "__main__":
    main()
