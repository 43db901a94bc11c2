"""Time a whole `tqcflow train HalfCheetah-v5` process beside a whole SBX one, at equal updates."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium
from machine import describe_machine
from mujoco_scores import EPISODES, EVERY, sbx_command
from servers import isolate

from tqcflow.stages.store.run import Run

TASK = "HalfCheetah-v5"


def timed(command: list[str]) -> tuple[float, bytes]:
    began = time.perf_counter()
    printed = subprocess.run(command, check=True, capture_output=True).stdout
    return time.perf_counter() - began, printed


def our_seconds(task: str, run: str, steps: int, *settings: str) -> float:
    """Of the whole command, which scores as often as SBX does."""
    command = [str(Path(sys.executable).with_name("tqcflow")), "train", task, "--run", run]
    settings = (f"evaluate.episodes={EPISODES}", "evaluate.every=10", *settings)
    return timed([*command, f"--steps={steps}", *(f"--set={each}" for each in settings)])[0]


def warm_up(folder: str) -> None:
    """We do not time a first use, which makes Prefect's database and compiles the kernels."""
    os.environ["PREFECT_HOME"] = f"{folder}/prefect"
    our_seconds(TASK, f"{folder}/first", 1, "train.updates=1")


def step_seconds() -> float:
    """Of the bare simulator."""
    env = gymnasium.make(TASK, max_episode_steps=-1, disable_env_checker=True)
    env.reset(seed=0)
    actions, began = [env.action_space.sample() for _ in range(5000)], time.perf_counter()
    for action in actions:
        env.step(action)
    return (time.perf_counter() - began) / len(actions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50_000)
    steps = parser.parse_args().steps
    isolate()
    with tempfile.TemporaryDirectory() as folder:
        warm_up(folder)
        ours = our_seconds(TASK, f"{folder}/run", steps)
        rounds = Run.existing(f"{folder}/run").state.rounds
    theirs, printed = timed(sbx_command(TASK, 0, steps, EVERY))
    updates = sum(own.train.updates for own in rounds)
    assert updates == json.loads(printed.splitlines()[-1])["updates"]

    # Evaluation's steps count as the simulator's, without the acting and recording around them.
    scored = [own.evaluation for own in rounds if own.evaluation]
    played = steps + sum(sum(e.scores.lengths + e.held_out.lengths) for e in scored)
    updating, simulating = (
        sum(own.train.seconds["update"] for own in rounds),
        played * step_seconds(),
    )
    print(f"{steps:,} steps and {updates:,} updates, on {describe_machine()}:\n")
    print(f"SBX took {theirs:.0f} s, and tqcflow {ours:.0f} s: {theirs / ours:.1f}× its speed.")
    print(f"Of that, {updating:.0f} s were the update and {simulating:.0f} s the simulator.")
    print(f"All else took {1 - (updating + simulating) / ours:.0%}.")


if __name__ == "__main__":
    main()
