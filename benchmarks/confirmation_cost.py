"""What confirmation adds to 30 rounds of Pendulum, against another checkout's Python.

confirmation_cost.py PYTHON
"""

import subprocess
import sys
import tempfile
import time

import numpy as np
from machine import describe_machine

RULES = {"baseline": "confirmation_cost:swing_up", "limits": {"worst_tenth": {"min": -600}}}


def swing_up(obs: np.ndarray) -> float:
    """Pump energy until the pendulum is near the top, and then hold it there."""
    cos, sin, speed = obs
    if cos > 0.85:
        return -10 * np.arctan2(sin, cos) - 2 * speed
    return -0.1 * (speed or 1) * (speed**2 / 2 + 15 * (cos - 1))


def train(with_rules: bool) -> None:
    from tqcflow.stages import TQCConfig

    config = TQCConfig().environment("Pendulum-v1").evaluation(**RULES if with_rules else {})
    with tempfile.TemporaryDirectory() as run:
        config.training(updates=2).build(run).train()  # so that the kernels are compiled
    began = time.perf_counter()
    with tempfile.TemporaryDirectory() as run, config.training(updates=None).build(run) as learner:
        verdict = learner.learn(30_000, progress_bar=False).summary()["verdict"]
    print(f"{time.perf_counter() - began:.1f} {verdict}")


def main() -> None:
    print(f"On {describe_machine()}:")
    for case in "rules", "none":
        seconds = []
        for python in sys.argv[1], sys.executable:
            said = subprocess.check_output([python, __file__, "--train", case], text=True)
            seconds.append(float(said.split()[0]))
            print(f"{case}, {python}: {said}", end="", flush=True)
        print(f"{case}: {seconds[1] / seconds[0]:.2f} times as long")


if __name__ == "__main__":
    train(sys.argv[2] == "rules") if sys.argv[1] == "--train" else main()
