"""What a GPU captures, run uncaptured on the CPU."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from runs import tiny, train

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
    ],
    ids=["choices and a ring that wraps", "masks", "float64, blocks and a schedule"],
)
def test_rounds_over_the_devices_replay_equal_the_references(config, tmp_path, monkeypatch):
    monkeypatch.setattr(graph, "CHUNK", 4)
    ours, expected = (
        tensors_after_three_rounds(config, tmp_path / kind, kind, monkeypatch)
        for kind in ("graph", "reference")
    )
    assert ours.keys() == expected.keys()
    for name in expected:
        assert np.array_equal(ours[name], expected[name]), name


def test_a_step_reads_no_value_on_the_host(run, monkeypatch):
    """Such a read could not be captured."""
    learners = []
    restart = graph.GraphLearner.restart
    monkeypatch.setattr(
        graph.GraphLearner, "restart", lambda s, *a: learners.append(s) or restart(s, *a)
    )
    for name in "Nested", "Chooser":
        tensors_after_three_rounds(
            tiny(name).training(grad_clip=1), run / name, "graph", monkeypatch
        )
        with torch.profiler.profile() as profile:
            learners[-1]._cursor.zero_()
            learners[-1]._step(True)

        def in_optimizer(event):  # on a CPU it reads its step count, which on a GPU it does not
            return event and ("adam" in event.name.lower() or in_optimizer(event.cpu_parent))

        operations = {event.name for event in profile.events() if not in_optimizer(event)}
        assert "aten::sort" in operations
        assert not operations & {"aten::_local_scalar_dense", "aten::nonzero"}


def test_a_failed_capture_falls_back_with_a_warning(caplog, monkeypatch):
    def refuse(device):
        raise RuntimeError("no capture today")

    monkeypatch.setattr(torch.cuda, "device", refuse)
    learner = object.__new__(graph.GraphLearner)
    learner.device = "cuda:0"
    assert learner._capture(print) is print
    assert (
        "no CUDA graph could be captured, so updates will be slower: no capture today"
        in caplog.text
    )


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
    assert passed == ["continuous", "clipped", "discrete", "modern", "modern mixed"]
