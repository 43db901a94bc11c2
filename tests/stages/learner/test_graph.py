"""The real capture, replayed without Python on the CPU."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from capture import Recording, capture_on_the_cpu
from runs import tiny, train

from tqcflow.stages import Term
from tqcflow.stages.learner.backends import graph
from tqcflow.stages.learner.backends.catalog import Graph, Reference
from tqcflow.stages.policy.tensor_file import unpack
from tqcflow.stages.train import stage

SCRIPT = Path(__file__).parents[3] / "benchmarks/gpu.py"


def tensors_after_three_rounds(config, run, kind, monkeypatch):
    backend = {"graph": Graph, "reference": Reference}[kind]
    monkeypatch.setattr(stage, "choose_backend", lambda config, spaces: backend(("cpu",), 1))
    last = train(config, run, 3)[-1]
    assert last["learner"] == f"{kind} update on cpu"
    files = last["checkpoint"]["default"].values()
    return {name: x for path in files for name, x in unpack((run / path).read_bytes())[0].items()}


@pytest.mark.parametrize(
    "config",
    [
        tiny("Nested").training(replay_capacity=33, num_sgd_iter=2),
        tiny("Chooser").policies(normalize_obs=False).training(n_step=2, grad_clip=0.1),
        tiny("Odometer").training(updates=7, critic_lr=[[0, 1e-2], [60, 1e-3]]),
        tiny("plants:Priced").evaluation(limits={"info_gain": {"of": "max", "max": 0.5}}),
        tiny()
        .general(start_from="baseline")
        .evaluation(baseline="hooks:follow")
        .training(imitation_half_life=20),
        tiny("ovens:Oven").policies(bounds="ovens:gentle", history=2),
    ],
    ids=[
        "choices and a ring that wraps",
        "masks",
        "float64, blocks and a schedule",
        "a limit",
        "cloning",
        "bounds",
    ],
)
def test_rounds_over_the_devices_replay_equal_the_references(config, tmp_path, monkeypatch):
    monkeypatch.setattr(graph, "CHUNK", 4)
    capture_on_the_cpu(monkeypatch)

    ours, expected = (
        tensors_after_three_rounds(config, tmp_path / kind, kind, monkeypatch)
        for kind in ("graph", "reference")
    )
    assert Recording.made == 2  # with the actor, and without
    assert ours.keys() == expected.keys()
    for name in expected:
        assert np.array_equal(ours[name], expected[name]), name


class Counting(Term):
    def __init__(self):
        self.calls = 0

    def loss(self, seen):
        self.calls += 1
        return seen.outputs.square().mean() / self.calls, {}


class Reading(Term):
    def loss(self, seen):
        return seen.outputs.square().mean() * seen.alpha.item(), {}


@pytest.mark.parametrize(
    ("term", "words"), [(Counting, "keeps state in Python"), (Reading, "needs the host")]
)
def test_a_term_that_cannot_be_captured_is_found_before_the_capture(
    term, words, run, monkeypatch, caplog
):
    capture_on_the_cpu(monkeypatch)
    monkeypatch.setattr("simulators.Own", term, raising=False)
    tensors_after_three_rounds(tiny().training(terms=["simulators:Own"]), run, "graph", monkeypatch)
    assert (Recording.made, words in caplog.text) == (0, True)


@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
@pytest.mark.slow
def test_the_gpu_command_passes_with_only_torch_and_numpy(device):
    if device != "cpu" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    blocked = ["pydantic", "gymnasium", "prefect", "numba", "pyarrow", "safetensors"]
    script = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({blocked}))\n"
        f"sys.path.append({str(SCRIPT.parent)!r})\n"
        f"runpy.run_path({str(SCRIPT)!r}, run_name='__main__')"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, f"--device={device}", "--updates=0"],
        capture_output=True,
        text=True,
    )
    passed = [line.split(":")[0] for line in done.stdout.splitlines() if ": passed" in line]
    assert done.returncode == 0, done.stdout + done.stderr
    assert passed == ["default", "on/off", "mixed, cloning", "classic, clipped"]
