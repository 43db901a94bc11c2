"""What a step and its update cost on each MuJoCo task, beside SBX. Run it on a quiet machine.

Both have their default networks and every core, and neither's start or scoring counts. Our time
includes storing the samples and the checkpoint.
"""

import json
import tempfile
import time

from cheetah_run import timed
from machine import describe_machine
from mujoco_scores import TASKS, sbx_command

from tqcflow.stages import TQCConfig
from tqcflow.stages.store.run import Run

ROUNDS = 2


def ours(task: str) -> float:
    config = TQCConfig().environment(task).rollouts(random_steps=1000).evaluation(every=100)
    with tempfile.TemporaryDirectory() as run, config.build(run) as algorithm:
        algorithm.train()
        began = time.perf_counter()
        for _ in range(ROUNDS):
            algorithm.train()
        seconds = time.perf_counter() - began
        state = Run.existing(run).state
    return seconds / (state.steps_through(1 + ROUNDS) - state.steps_through(1))


def theirs(task: str) -> float:
    printed = timed(sbx_command(task, 0, 2 * 1000 * ROUNDS, 1000 * ROUNDS))[1]
    return json.loads(printed.splitlines()[-1])["pace"]


def main() -> None:
    print(f"Milliseconds for a step on {describe_machine()}:\n")
    print("| task | ours | SBX | times as fast |\n" + "|---" * 4 + "|")
    for task in TASKS:
        our_seconds = ours(task)
        their_seconds = theirs(task)
        cells = f"{1000 * our_seconds:.1f} | {1000 * their_seconds:.1f}"
        print(f"| {task} | {cells} | {their_seconds / our_seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
