"""Test the GPU update against the reference, and time it. It needs only torch and numpy.

Run it from a checkout, installed or not. `--device cpu` runs the same code uncaptured.
"""

# ruff: noqa: E402 (the package is set up between the imports)
import argparse
import sys
import time
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import numpy as np
import torch

sys.modules["tqcflow"] = package = ModuleType("tqcflow")
package.__path__ = [str(Path(__file__).parent.parent)]

from synthetic import random_rows, synthetic_setup

from tqcflow.stages.batches.minibatches import minibatches
from tqcflow.stages.batches.sample_batch import SampleBatch
from tqcflow.stages.learner.backends.graph import DeviceReplay, GraphLearner
from tqcflow.stages.learner.backends.reference import ReferenceLearner
from tqcflow.stages.learner.setup import Hyperparameters, LearnerSetup
from tqcflow.stages.learner.terms.boltzmann import Boltzmann
from tqcflow.stages.learner.terms.cloning import Cloning
from tqcflow.stages.model.heads.categorical import Categorical
from tqcflow.stages.model.heads.gaussian import Gaussian
from tqcflow.stages.model.heads.hybrid import Hybrid

OBS, ACTIONS, BATCH, ROWS = 17, 6, 256, 100_000
SIZES = {"default": ([256, 256], 2), "paper": ([512, 512, 512], 5)}
CONTINUOUS, DISCRETE = Gaussian(ACTIONS), Categorical((2, 2))
MODERN = {"huber_threshold": 0.03, "actor_delay": 2, "lowest_critic": True}
CASES = {
    "continuous": (CONTINUOUS, Hyperparameters(-ACTIONS)),
    "clipped": (CONTINUOUS, Hyperparameters(-ACTIONS, grad_clip=0.1)),
    "discrete": (DISCRETE, Hyperparameters(0.5)),
    "modern": (CONTINUOUS, Hyperparameters(-3, 5, **MODERN)),
    "modern mixed": (
        Hybrid(CONTINUOUS, DISCRETE),
        Hyperparameters((-3, 0.5), **MODERN, terms=(Boltzmann(1), Cloning(0.5))),
    ),
}


def batches_of(rows: SampleBatch, updates: int) -> list[SampleBatch]:
    drawn = np.random.default_rng(1).integers(ROWS, size=updates * BATCH)
    return list(minibatches(rows.take(drawn), BATCH, shuffle=False))


def graph_learner(setup: LearnerSetup, rows: SampleBatch, device: str) -> GraphLearner:
    replay = DeviceReplay(setup.columns, dict(rows.items()), device)
    replay.write(dict(rows.items()), np.arange(ROWS))
    learner = GraphLearner(setup, replay, BATCH)
    learner.restart(setup, np.random.default_rng(2))
    return learner


class NoWaiting:
    """Makes it an error for the host to wait for the GPU."""

    def __enter__(self) -> None:
        torch.cuda.set_sync_debug_mode("error")

    def __exit__(self, *exception: object) -> None:
        torch.cuda.set_sync_debug_mode("default")


def test(name: str, device: str) -> bool:
    """Two rounds of five updates. Before the second, the state moves to the CPU and back."""
    (head, settings), gpu, worst = CASES[name], device != "cpu", 0.0
    blocks = (1, 1) if name.startswith("modern") else (0, 0)
    setup = synthetic_setup(OBS, head, [64, 48], [64, 48], 2, 25, settings, blocks=blocks)
    rows = random_rows(setup.spec, ROWS)
    learner, batches = graph_learner(setup, rows, device), batches_of(rows, 5)
    for _ in range(2):
        learner.restart(setup, np.random.default_rng(2))
        reference = ReferenceLearner(setup, np.random.default_rng(2))
        with NoWaiting() if gpu else nullcontext():
            statistics = learner.enqueue(batches)
        steps = [reference.learn_on_batch(batch) for batch in batches]
        expected = [value for step in steps for value in step.values()]
        state, wanted = learner.tensors(), reference.tensors()
        setup = replace(setup, tensors=state)
        pairs = [
            (torch.cat([row for _, row in statistics]).cpu().numpy(), np.array(expected)),
            *((state[k], wanted[k]) for k in wanted),
        ]
        worst = np.max([worst, *(np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs)])
    passed = bool(worst < 1e-3) and learner.captured == gpu
    verdict = "passed" if passed else "FAILED"
    print(f"{name}: {verdict} (captured: {learner.captured}, largest relative error {worst:.1e})")
    return passed


def milliseconds(learner: ReferenceLearner | GraphLearner, batches: list[SampleBatch]) -> float:
    times = []
    for _ in range(4):
        start = time.perf_counter()
        if isinstance(learner, GraphLearner):
            learner.learn_on_epoch(batches)
        else:
            for batch in batches:
                learner.learn_on_batch(batch)
        times.append(1000 * (time.perf_counter() - start) / len(batches))
    return float(np.median(times[1:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--updates", type=int, default=1000, help="in one timing; 0 only tests")
    arguments = parser.parse_args()
    device = arguments.device
    if device != "cpu" and not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} sees no GPU")
    passed = [test(name, device) for name in CASES]

    if arguments.updates:
        name = "the CPU" if device == "cpu" else torch.cuda.get_device_name(device)
        print(f"\nMilliseconds for an update on {name}, with torch {torch.__version__}:\n")
        print("| size | reference | graph | graph with TF32 |\n|---|---|---|---|")
        for size, (hidden, critics) in SIZES.items():
            settings = CASES["continuous"][1]
            setup = synthetic_setup(OBS, CONTINUOUS, hidden[:2], hidden, critics, 25, settings)
            rows = random_rows(setup.spec, ROWS)
            batches = batches_of(rows, arguments.updates)
            reference = ReferenceLearner(setup, np.random.default_rng(2), device)
            times = [milliseconds(reference, batches[:200])]
            for tf32 in False, True:
                setup = replace(setup, settings=replace(settings, tf32=tf32))
                times.append(milliseconds(graph_learner(setup, rows, device), batches))
            print(f"| {size} | {' | '.join(f'{each:.3f}' for each in times)} |")
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
