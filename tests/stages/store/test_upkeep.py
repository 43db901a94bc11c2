"""`verify` and `gc`."""

import json
import os
import shlex
import shutil
from pathlib import Path

import pytest
from runs import command, contents, digests, summary, tiny, train

from tqcflow.stages import load_policy
from tqcflow.stages.engine.runner import LocalRunner
from tqcflow.stages.errors import DamagedRunError, InputError
from tqcflow.stages.maintenance import gc
from tqcflow.stages.maintenance import verify as upkeep
from tqcflow.stages.store import log
from tqcflow.stages.store.run import Run
from tqcflow.stages.store.steps import Outcome, Step


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log, "SNAPSHOT_EVERY", 8)
        train(tiny(), folder := tmp_path_factory.mktemp("upkeep") / "run", 3)
    return folder


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "my run")


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


HARMS = {
    "missing": Path.unlink,
    "damaged (truncated)": lambda path: os.truncate(path, 99),
    "damaged (altered)": flip_a_bit,
}


@pytest.mark.parametrize("fault", HARMS)
def test_each_damaged_file_is_found_and_the_named_reruns_repair_it(run, fault, capsys):
    before = contents(run)
    paths = [path for path in before if path.startswith(("samples", "checkpoints"))]
    for path in paths:
        HARMS[fault](run / path)
    with pytest.raises(DamagedRunError, match="has 9 damaged files"):
        command("verify", run)
    findings = [
        line.split(f" is {fault}. Restore it: ") for line in capsys.readouterr().out.splitlines()
    ]
    assert sorted(path for path, _ in findings) == sorted(paths)

    with LocalRunner(Run.existing(run)) as runner:
        for remedy in dict.fromkeys(remedy for _, remedy in findings):
            _, verb, address, stage, _, round = shlex.split(remedy)
            assert (verb, address) == ("rerun", str(run))
            assert runner.execute(Step(stage, int(round), rerun=True)) is Outcome.RESTORED
    command("verify", run)
    assert contents(run) == before


def test_damage_behind_a_snapshot_is_found(run):
    entry = run / log.entry_path(5)
    fields = json.loads(entry.read_text())
    entry.write_bytes(json.dumps(fields, indent=4).replace("\n", "\r\n").encode())
    command("verify", run)
    fields["scores"]["returns"][0] = 0.0
    entry.write_text(json.dumps(fields))
    for verb in "verify", "gc":
        with pytest.raises(DamagedRunError, match=r"00000005.json is damaged: it was altered"):
            command(verb, run)
    entry.unlink()
    with pytest.raises(DamagedRunError, match=r"00000005.json is missing"):
        command("verify", run)


def test_a_damaged_snapshot_is_found(run):
    flip_a_bit(run / log.snapshot_path(8))
    assert [each.path for each in upkeep.verify(Run.existing(run))[1]] == [log.snapshot_path(8)]


def test_dropped_samples_leave_warm_and_cold_replays_alike(run, tmp_path):
    with tiny().build(run) as warm:
        warm.train()
        (run / summary(run)["rounds"][0]["samples"][0]).unlink()
        command("verify", run, "--drop")
        command("fork", run, "--round", 4, "--to", tmp_path / "cold")
        warm.train()
    train(tiny(), tmp_path / "cold")
    assert digests(run) == digests(tmp_path / "cold")
    assert summary(run)["rounds"][0]["samples"] == []
    command("verify", tmp_path / "cold")


def test_gc_removes_only_what_no_writer_can_still_commit(address, monkeypatch, capsys):
    train(tiny(), address := f"{address}-new", 2)
    run = Run.existing(address)
    with LocalRunner(run) as runner:
        superseded = [file.path for file in run.state.trained(2).files()]
        runner.execute(Step("train", 2, rerun=True, overrides={"train.updates": 3}))
    train(tiny(), address)
    young = ["samples/000000-import-a-b.parquet", f"log/.00000001.json.{'0' * 32}.tmp"]
    kept = [
        "samples/000003-rollout-a.parquet",
        "media/000002-evaluate-a.mp4",
        "samples/notes.txt",
        "README",
    ]
    for path in *young, *kept:
        run.store.write(path, b"x")

    command("gc", address, "--dry-run")
    assert sorted(capsys.readouterr().out.split()) == sorted(superseded)
    assert all(map(run.store.read, superseded))
    command("gc", address)
    assert not any(map(run.store.read, superseded))
    monkeypatch.setattr(gc, "GRACE", -5)
    assert gc.collect_garbage(run) == young
    assert all(map(run.store.read, kept))
    assert upkeep.verify(run)[1] == []


def test_opening_someones_run_imports_nothing_that_it_names(run, monkeypatch):
    Path("trap.py").write_text("open('sprung', 'w')")
    monkeypatch.syspath_prepend(Path.cwd())
    config = Run.existing(run).config()
    config.imports, config.env.id, config.evaluate.baseline = ["trap"], "trap:Env", "trap:act"
    Run.existing(run).configure(config)
    for verb in "show", "report", "verify", "gc":
        command(verb, run)
    command("export", run, "--out", "policy.onnx")
    command("fork", run, "--round", 3, "--to", "copy")
    assert load_policy(run).act([0.0]).shape == (1,)
    assert not Path("sprung").exists()


def test_a_run_without_its_old_samples_trains_on_as_it_would_have(address, tmp_path, capsys):
    address += "-new"
    config = tiny().rollouts(shards=2).training(replay_capacity=45, prioritized=True)
    with config.build(address) as warm:
        for _ in range(8):
            warm.train()
        store = Run.existing(address).store
        command("gc", address, "--samples", "--dry-run")
        assert len(store.names("samples")) == 16
        command("gc", address, "--samples")
        assert "no train stage before round 8 can be rerun" in capsys.readouterr().out
        assert len(store.names("samples")) == 5
        warm.train()
    train(config, address)
    command("verify", address)
    command("fork", address, "--round=8", "--to=fork")
    train(config, "fork", 2), train(config, tmp_path / "untouched", 10)
    assert digests(address) == digests("fork") == digests(tmp_path / "untouched")

    with pytest.raises(InputError, match=r"round 7 cannot be trained again, because gc --samples"):
        Run.existing(address).assign(Step("train", 7, rerun=True))
    with pytest.raises(InputError, match=r"round 7 cannot be forked"):
        command("fork", address, "--round=7", "--to=early")
    train(config.training(replay_capacity=1000), address)
