"""Choosing GPUs, with torch's answers about them mocked."""

from unittest.mock import Mock

import pytest
import torch
from runs import tiny, train

from tqcflow.stages.errors import InputError
from tqcflow.stages.learner import devices
from tqcflow.stages.learner.backends.catalog import Graph
from tqcflow.stages.learner.backends.distributed import Ranks
from tqcflow.stages.learner.backends.selection import choose_backend
from tqcflow.stages.spaces.definitions import Spaces
from tqcflow.stages.train import memory_budget
from tqcflow.stages.workers import machine


def test_a_gpu_without_kernels_is_passed_over_aloud_or_refused(monkeypatch, caplog):
    monkeypatch.setattr(devices, "_GPU_DRIVERS", ["/"])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", Mock(side_effect=RuntimeError("no kernel image\nmore")))
    assert devices.choose_devices("auto", 1) == ("cpu",)
    assert "cannot run on GPU 0 (no kernel image), so the CPU is used" in caplog.text
    with pytest.raises(InputError, match=r"train.device is cuda .*no kernel image"):
        devices.choose_devices("cuda", 1)
    with pytest.raises(InputError, match=r"run_on.train.gpus asks for 2, .* sees 1 GPUs"):
        devices.require_gpus(2)


@pytest.mark.parametrize(
    ("settings", "chosen"),
    [
        ({}, "graph update on cuda:0"),
        ({"prioritized": True}, "tuned update on cpu"),
        ({"prioritized": True, "device": "cuda"}, "reference update on cuda:0"),
        (
            {"prioritized": True, "critic_hidden": [2048], "minibatch_size": 256},
            "reference update on cuda:0",
        ),
        ({"data_parallel": 2}, "reference update on cpu, cpu"),
    ],
)
def test_auto_takes_the_faster_update_beside_one_gpu(settings, chosen, monkeypatch):
    monkeypatch.setattr(devices, "_GPU_DRIVERS", ["/"])
    monkeypatch.setattr(
        devices, "_obstacle", lambda first, count: "it sees 1" if count > 1 else None
    )
    box = {"type": "box", "shape": [1], "dtype": "float32", "low": [-1], "high": [1]}
    assert (
        str(choose_backend(tiny().training(**settings), [Spaces(observation=box, action=box)]))
        == chosen
    )


def test_the_replay_must_fit_the_gpu_too(monkeypatch):
    monkeypatch.setattr(memory_budget, "gpu_memory", lambda device: 2**24)
    box = {"type": "box", "shape": [1], "dtype": "float32", "low": [-1], "high": [1]}
    spaces = {"default": Spaces(observation=box, action=box)}
    with pytest.raises(InputError, match=r"replay_capacity .* The GPU cuda:0 has"):
        memory_budget.check_memory(spaces, tiny(), Graph(("cuda:0",), 1))


def test_the_callers_threads_stay_as_they_were(run):
    torch.set_num_threads(2)
    train(tiny().policies(activation="elu"), run)
    assert torch.get_num_threads() == 2


def test_a_failure_in_a_later_rank_is_raised_at_once():
    from ranks import meet_unless

    ranks = Ranks(("cpu", "cpu"), 1)
    with pytest.raises(RuntimeError, match="out of memory"):
        ranks.call(meet_unless, [(None,), ("out of memory",)])


@pytest.mark.parametrize(("quota", "cores"), [("100000", 1), ("-1", 64)])
def test_the_cpu_quota_of_cgroup_v1(monkeypatch, tmp_path, quota, cores):
    (tmp_path / "cpu").mkdir()
    (tmp_path / "cpu/cpu.cfs_quota_us").write_text(quota)
    (tmp_path / "cpu/cpu.cfs_period_us").write_text("100000")
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda pid: range(64), raising=False)
    assert machine.usable_cores() == cores


def test_the_limits_of_a_cgroup_above_ours(monkeypatch, tmp_path):
    (tmp_path / "pod/container").mkdir(parents=True)
    (tmp_path / "pod/container/cpu.max").write_text("max 100000")
    (tmp_path / "pod/cpu.max").write_text("300000 100000")
    (tmp_path / "pod/memory.max").write_text("12345")
    (tmp_path / "membership").write_text("0::/pod/container\n")
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda pid: range(64), raising=False)
    assert (machine.usable_cores(), machine.usable_memory()) == (3, 12345)


def test_the_parent_of_several_ranks_runs_nothing_on_their_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch, "ones", Mock(side_effect=AssertionError))
    assert devices.choose_devices("cuda", 2) == ("cuda:0", "cuda:1")


@pytest.mark.parametrize(
    ("device", "gpus", "wanted"),
    [
        ("auto", "all", 4),
        ("cuda", "auto", 4),
        ("auto", "auto", 0),
        ("cpu", "all", 0),
        ("auto", 6, 6),
    ],
)
def test_a_pool_is_asked_for_a_gpu_for_each_rank(device, gpus, wanted):
    assert (
        tiny().training(device=device, data_parallel=4).resources("train", gpus=gpus).gpus_required
        == wanted
    )
