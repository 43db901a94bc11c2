"""Test the GPU update against the reference, and time it. It needs only torch and numpy.

Run it from a checkout, installed or not. `--device cpu` runs the same code uncaptured.
"""

import argparse
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from types import ModuleType

import numpy as np
import torch

sys.modules["tqcflow"] = package = ModuleType("tqcflow")
package.__path__ = [str(Path(__file__).parent.parent)]

from tqcflow.stages.batches.minibatches import minibatches  # noqa: E402
from tqcflow.stages.batches.sample_batch import SampleBatch  # noqa: E402
from tqcflow.stages.policy.weights import initial_actor  # noqa: E402
from tqcflow.stages.train.learner import Hyperparameters, initial_state  # noqa: E402
from tqcflow.stages.train.on_device import DeviceLearner, DeviceReplay  # noqa: E402
from tqcflow.stages.train.reference import ReferenceLearner  # noqa: E402

OBS, ACTIONS, BATCH, ROWS = 17, 6, 256, 100_000
SIZES = {"default": ([256, 256], 2), "paper": ([512, 512, 512], 5)}


class Unchanged:
    """An `Encoder` for observations that need no encoding."""

    features, numbers = OBS, np.arange(OBS)
    choices = firsts = np.empty(0, np.int64)
    mean = scale = clip = None

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return rows


class Setup:
    def __init__(self, hidden: list[int], critics: int, settings: Hyperparameters) -> None:
        rng, choices = np.random.default_rng(0), settings.choices
        actor = initial_actor(rng, [OBS, *hidden[:2], choices or 2 * ACTIONS])
        self.state = initial_state(actor, hidden, critics, 25, 1.0, rng, choices)
        self.settings = settings
        obs, new_obs = rng.standard_normal((2, ROWS, OBS), np.float32)
        actions = rng.integers(choices, size=(ROWS, 1)) if choices else np.tanh(obs[:, :ACTIONS])
        self.columns = {"obs": obs, "new_obs": new_obs, "actions": actions.astype(np.float32)}
        self.columns |= {"rewards": obs[:, -1].copy(), "discounts": np.full(ROWS, 0.99, np.float32)}
        if choices:
            self.columns |= {
                name: np.ones((ROWS, choices), bool) for name in ("masks", "new_masks")
            }

    def batches(self, updates: int) -> list[SampleBatch]:
        drawn = np.random.default_rng(1).integers(ROWS, size=updates * BATCH)
        return list(minibatches(SampleBatch(self.columns).take(drawn), BATCH, shuffle=False))

    def reference(self, device: str, state: dict | None = None) -> ReferenceLearner:
        rng = np.random.default_rng(2)
        return ReferenceLearner(state or self.state, self.settings, Unchanged(), rng, device)

    def graph(self, device: str) -> DeviceLearner:
        replay = DeviceReplay(self.columns, device)
        replay.write(self.columns, np.arange(ROWS))
        learner = DeviceLearner(self.state, self.settings, replay, BATCH)
        learner.restart(self.state, Unchanged(), np.random.default_rng(2))
        return learner


class NoWaiting:
    """Makes it an error for the host to wait for the GPU."""

    def __enter__(self) -> None:
        torch.cuda.set_sync_debug_mode("error")

    def __exit__(self, *exception: object) -> None:
        torch.cuda.set_sync_debug_mode("default")


def test(name: str, settings: Hyperparameters, device: str) -> bool:
    """Two rounds of five updates. Before the second, the state moves to the CPU and back."""
    setup, gpu = Setup([64, 48], 2, settings), device != "cpu"
    learner, state, worst = setup.graph(device), setup.state, 0.0
    for _ in range(2):
        learner.restart(state, Unchanged(), np.random.default_rng(2))
        reference = setup.reference("cpu", state)
        with NoWaiting() if gpu else nullcontext():
            statistics = learner.enqueue(setup.batches(5))
        expected = [list(reference.learn_on_batch(batch).values()) for batch in setup.batches(5)]
        state, wanted = learner.tensors(), reference.tensors()
        pairs = [
            (statistics.cpu().numpy(), np.array(expected)),
            *((state[k], wanted[k]) for k in wanted),
        ]
        worst = np.max([worst, *(np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs)])
    passed = bool(worst < 1e-3) and learner.captured == gpu
    verdict = "passed" if passed else "FAILED"
    print(f"{name}: {verdict} (captured: {learner.captured}, largest relative error {worst:.1e})")
    return passed


def milliseconds(learner: ReferenceLearner, batches: list[SampleBatch]) -> float:
    times = []
    for _ in range(4):
        start = time.perf_counter()
        if isinstance(learner, DeviceLearner):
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
    cases = {
        "continuous": Hyperparameters(-ACTIONS),
        "clipped": Hyperparameters(-ACTIONS, grad_clip=0.1),
        "discrete": Hyperparameters(0.5, choices=4),
    }
    passed = [test(name, settings, device) for name, settings in cases.items()]

    if arguments.updates:
        name = "the CPU" if device == "cpu" else torch.cuda.get_device_name(device)
        print(f"\nMilliseconds for an update on {name}, with torch {torch.__version__}:\n")
        print("| size | reference | graph | graph with TF32 |\n|---|---|---|---|")
        for size, (hidden, critics) in SIZES.items():
            setup = Setup(hidden, critics, cases["continuous"])
            batches = setup.batches(arguments.updates)
            times = [milliseconds(setup.reference(device), batches[:200])]
            for tf32 in False, True:
                setup.settings = Hyperparameters(-ACTIONS, tf32=tf32)
                times.append(milliseconds(setup.graph(device), batches))
            print(f"| {size} | {' | '.join(f'{each:.3f}' for each in times)} |")
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
