"""Test the GPU update against the reference, and time it beside the tuned CPU update.

It needs only torch, numpy and numba. Run it from a checkout, installed or not. `--device cpu` runs
the same code uncaptured.
"""

# ruff: noqa: E402 (the package is set up between the imports)
import argparse
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")  # as the train stage does

import numpy as np
import torch

sys.modules["tqcflow"] = package = ModuleType("tqcflow")
package.__path__ = [str(Path(__file__).parent.parent)]

from synthetic import random_rows, synthetic_setup

from tqcflow.stages.batches.minibatches import minibatches
from tqcflow.stages.batches.sample_batch import SampleBatch
from tqcflow.stages.learner.backends.graph import DeviceReplay, GraphLearner
from tqcflow.stages.learner.backends.reference import ReferenceLearner
from tqcflow.stages.learner.setup import Hyperparameters, LearnerSetup, Rates
from tqcflow.stages.learner.terms.boltzmann import Boltzmann
from tqcflow.stages.learner.terms.cloning import Cloning
from tqcflow.stages.model.heads.categorical import Categorical
from tqcflow.stages.model.heads.gaussian import Gaussian
from tqcflow.stages.model.heads.hybrid import Hybrid

OBS, ROWS = 17, 100_000
CONTINUOUS, DISCRETE = Gaussian(6), Categorical((2, 2))
DEFAULT = Hyperparameters(-3, 0, huber_threshold=0.03, actor_delay=2, tau=0.02)
CASES = {
    "default": (CONTINUOUS, DEFAULT),
    "on/off": (Categorical((2,)), replace(DEFAULT, target_entropy=0.3, terms=(Boltzmann(1),))),
    "mixed, cloning": (
        Hybrid(CONTINUOUS, DISCRETE),
        replace(DEFAULT, target_entropy=(-3, 0.5), terms=(Boltzmann(1), Cloning(0.5))),
    ),
    "classic, clipped": (CONTINUOUS, Hyperparameters(-6, grad_clip=0.1)),
}
# The actor's width, the critics' widths, the critics, their blocks, and the minibatch.
SIZES = {
    "default": (128, [128], 2, 1, 128),
    "large": (128, [512], 5, 1, 256),
    "paper": (256, [512, 512, 512], 5, 0, 256),
}


def batches_of(rows: SampleBatch, updates: int, size: int) -> list[SampleBatch]:
    drawn = np.random.default_rng(1).integers(ROWS, size=updates * size)
    return list(minibatches(rows.take(drawn), size, shuffle=False))


def graph_learner(setup: LearnerSetup, rows: SampleBatch, size: int, device: str) -> GraphLearner:
    replay = DeviceReplay(setup.columns, dict(rows.items()), device)
    replay.write(dict(rows.items()), np.arange(ROWS))
    learner = GraphLearner(setup, replay, size)
    learner.restart(setup, np.random.default_rng(2))
    return learner


def planned(first: Hyperparameters, round: int) -> Hyperparameters:
    """All that a plan or a schedule may change does, in each round."""
    entropy = np.multiply(first.target_entropy, 1 + round / 4).tolist()
    return replace(
        first,
        target_entropy=tuple(entropy) if isinstance(entropy, list) else entropy,
        drop_per_critic=2 * round,
        lowest_critic=round % 2 == 1,
        rates=Rates(*(rate / (1 + round) for rate in first.rates)),
        terms=tuple(
            Cloning(0.5 / (1 + round)) if isinstance(x, Cloning) else x for x in first.terms
        ),
    )


@contextmanager
def no_waiting(device: str) -> Iterator[None]:
    """Makes it an error for the host to wait for the GPU."""
    if device != "cpu":
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        if device != "cpu":
            torch.cuda.set_sync_debug_mode("default")


def test(name: str, device: str) -> bool:
    """Four rounds of five updates on one capture, each beside the reference on the CPU."""
    (head, settings), worst = CASES[name], 0.0
    blocks = (0, 0) if name.startswith("classic") else (1, 1)
    setup = synthetic_setup(OBS, head, [128], [128], 2, 25, settings, blocks=blocks)
    rows = random_rows(setup.spec, ROWS)
    learner, batches = graph_learner(setup, rows, 128, device), batches_of(rows, 5, 128)
    for round in range(4):
        setup = replace(setup, settings=planned(settings, round))
        learner.restart(setup, np.random.default_rng(2))
        reference = ReferenceLearner(setup, np.random.default_rng(2))
        with no_waiting(device):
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
    passed = bool(worst < 1e-3) and bool(learner.graphs) == (device != "cpu")
    verdict = "passed" if passed else "FAILED"
    print(f"{name}: {verdict} ({len(learner.graphs)} graphs, largest relative error {worst:.1e})")
    return passed


def milliseconds(learner: Any, batches: list[SampleBatch]) -> float:
    times = []
    for _ in range(4):
        start = time.perf_counter()
        if isinstance(learner, ReferenceLearner):
            for batch in batches:
                learner.learn_on_batch(batch)
        else:
            learner.learn_on_epoch(batches)
        times.append(1000 * (time.perf_counter() - start) / len(batches))
    return float(np.median(times[1:]))


def time_sizes(device: str, updates: int) -> None:
    from tqcflow.stages.learner.backends.tuned import TunedLearner

    name = "the CPU" if device == "cpu" else torch.cuda.get_device_name(device)
    threads, rng = sorted({2, min(os.cpu_count() or 2, 8)}), np.random.default_rng(2)
    print(f"\nMilliseconds for an update on {name}, with torch {torch.__version__}:\n")
    columns = [*(f"tuned, {n} CPU threads" for n in threads), "plain torch", "graph", "with TF32"]
    print(f"| size | {' | '.join(columns)} |\n|---{'|---' * len(columns)}|")
    for size, (actor, hidden, critics, blocks, batch) in SIZES.items():
        settings = DEFAULT if blocks else Hyperparameters(-6)
        setup = synthetic_setup(
            OBS, CONTINUOUS, [actor], hidden, critics, 25, settings, blocks=(blocks, blocks)
        )
        rows = random_rows(setup.spec, ROWS)
        batches = batches_of(rows, updates, batch)
        few = batches[: len(batches) if size == "default" else 20]
        times = [milliseconds(TunedLearner(setup, rng, n), few) for n in threads]
        times.append(milliseconds(ReferenceLearner(setup, rng, device), batches[:100]))
        for tf32 in False, True:
            setup = replace(setup, settings=replace(settings, tf32=tf32))
            times.append(milliseconds(graph_learner(setup, rows, batch, device), batches))
        print(f"| {size} | {' | '.join(f'{each:.2f}' for each in times)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--updates", type=int, default=1000, help="in one timing; 0 only tests")
    arguments = parser.parse_args()
    if arguments.device != "cpu" and not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} sees no GPU")
    passed = [test(name, arguments.device) for name in CASES]
    if arguments.updates:
        time_sizes(arguments.device, arguments.updates)
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
