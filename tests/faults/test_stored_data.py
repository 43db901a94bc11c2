"""Forks, repairs and stores keep what was stored."""

import errno
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from runs import command, contents, digests, entries, summary, tiny, train
from s3_proxy import interfering

from tqcflow.flows import stage_flow
from tqcflow.stages import SampleBatch, TQCConfig, minibatches
from tqcflow.stages.engine.runner import LocalRunner
from tqcflow.stages.errors import DamagedRunError, InputError, SimulatorError
from tqcflow.stages.store.entries import Target
from tqcflow.stages.store.files import open_store
from tqcflow.stages.store.log import Log
from tqcflow.stages.store.run import Run
from tqcflow.stages.store.steps import Step


def execute(run, *steps):
    with LocalRunner(Run.existing(run)) as runner:
        for step in steps:
            runner.execute(step)


def remedies(run, capsys, *flags):
    with pytest.raises(DamagedRunError):
        command("verify", run, *flags)
    return capsys.readouterr().out.splitlines()


@pytest.mark.parametrize("rerun", [False, True], ids=["open round", "superseded round"])
def test_a_fork_after_an_import_trains_on_as_its_parent(run, rerun):
    train(tiny(), run)
    execute(run, Step("rollout", 2), *([Step("train", 2)] if rerun else []))
    Path("log.csv").write_text("obs,action,reward,terminated\n0.5,0.5,0,1\n")
    command("import", run, "log.csv")
    execute(run, Step("train", 2, 0, rerun, {"train.updates": 3} if rerun else {}))
    train(TQCConfig(), run)
    command("fork", run, "--round", 2, "--to", "fork")
    assert digests("fork") == digests(run)[:2]
    train(TQCConfig(), "fork")
    assert digests("fork") == digests(run)


@pytest.mark.parametrize(
    ("stage", "overrides"), [("train", {"train.gamma": 0.9}), ("evaluate", {"env.kwargs.bonus": 3})]
)
@pytest.mark.parametrize("later", [0, 1])
def test_a_repair_uses_each_stages_own_settings(prefect, run, stage, overrides, later, capsys):
    train(tiny(), run, 2)
    stage_flow(run, stage, overrides=overrides)
    train(TQCConfig(), run, later)
    before, second = contents(run), summary(run)["rounds"][1]
    for path in *second["samples"], second["checkpoint"]["default"]["learner"]:
        (run / path).unlink()
    for line in remedies(run, capsys):
        command(*shlex.split(line.partition("Restore it: tqcflow ")[2]))
    assert contents(run) == before


def test_after_a_drop_no_rerun_is_named_that_needs_the_dropped_file(run, capsys):
    second = train(tiny(), run, 2)[1]
    for path in *second["samples"], second["checkpoint"]["default"]["learner"]:
        (run / path).unlink()
    assert "Only a backup can restore it" in remedies(run, capsys, "--drop")[-1]


def test_a_run_that_is_moved_while_it_trains_stops_and_leaves_no_stray_folder(run, tmp_path):
    with tiny().build(run) as algorithm, LocalRunner(Run.existing(run)) as runner:
        algorithm.train()
        runner.execute(Step("rollout", 2))
        load = runner.run.load

        def load_then_move(file):
            data = load(file)
            if file.path.startswith("samples/000001"):  # the last that it reads
                run.rename(tmp_path / "moved")
            return data

        runner.run.load = load_then_move
        with pytest.raises(DamagedRunError, match="was moved, deleted or replaced"):
            runner.execute(Step("train", 2))
    assert not run.exists()
    assert train(TQCConfig(), tmp_path / "moved")[0]["round"] == 2


def test_a_reward_too_large_for_the_learner_is_refused_where_it_happens(run):
    with pytest.raises(SimulatorError, match=r"r1-s0-e0, .*step 7: column rewards is 1e\+39"):
        train(tiny("Faulty", fault="huge reward"), run)
    assert not entries(run, "rollout")


def test_only_stores_with_an_atomic_create_hold_runs(tmp_path):
    with pytest.raises(InputError, match="memory:// has no atomic create-if-absent"):
        open_store("memory://run").check()
    assert open_store(f"local://{tmp_path}").url == str(tmp_path)  # our own disk store


@pytest.mark.services
def test_a_conflicting_conditional_write_is_tried_again(bucket, monkeypatch):
    conflicts = [(409, "ConditionalRequestConflict")] * 3

    def refuse(request):
        return conflicts.pop() if conflicts and "If-None-Match" in request.headers else None

    with interfering(monkeypatch, refuse):
        assert open_store(f"{bucket}/run").create("log/a", b"first")
    assert not conflicts


@pytest.mark.services
def test_a_long_run_opens_in_a_directory_bucket(bucket, monkeypatch):
    log = Log(open_store(f"{bucket}/run"))
    for n in range(102):
        log.commit(lambda state, n=n: Target(token=str(n), rounds=n))

    def refuse(request):
        return (400, "InvalidRequest") if "log%2F0000" in request.path else None

    with interfering(monkeypatch, refuse):
        assert Log(open_store(f"{bucket}/run")).state.entries == 102


def test_a_missing_entry_is_looked_for_again_as_nfs_needs(run, monkeypatch):
    """As a client's cache does, this hides a new file until its folder is opened."""
    store, opened = open_store(run), []
    store.create("log/a", b"first")
    real_open, real_read = os.open, Path.read_bytes
    monkeypatch.setattr(os, "open", lambda path, *a: opened.append(path) or real_open(path, *a))
    monkeypatch.setattr(Path, "read_bytes", lambda p: real_read(p if opened else run / "hidden"))
    assert store.read("log/a") == b"first"


def test_an_address_with_a_query_is_refused():
    with pytest.raises(InputError, match="has a query"):
        open_store("s3://runs/x?versionId=1")


@pytest.mark.services
def test_a_missing_bucket_is_not_a_missing_file(bucket):
    with pytest.raises(InputError, match="the bucket no-such-bucket does not exist"):
        open_store("s3://no-such-bucket/run").read("checkpoints/a")


def test_a_disk_without_hard_links_is_named(run, monkeypatch):
    def link(*paths):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", link)
    with pytest.raises(InputError, match="on a disk without hard links"):
        open_store(run).check()


def test_a_change_under_a_linked_folder_is_noticed(run):
    for folder in "data", "prices":
        Path(folder).mkdir()
    Path("data/prices").symlink_to("../prices")
    Path("prices/loop").symlink_to("../data")
    Path("prices/today").write_text("1")
    with tiny().environment(files=["data"], on_change="fail").build(run) as algorithm:
        algorithm.train()
        Path("prices/today").write_text("2")
        with pytest.raises(InputError, match=r"env.files changed since round 1"):
            algorithm.train()


@pytest.mark.parametrize("prices", [np.array([3.0, 4.0]), (3, 4)])
def test_an_argument_that_becomes_a_list_is_named(prices):
    with pytest.warns(UserWarning, match=r"env.kwargs.prices .* factory function"):
        tiny("plants:Listed", prices=prices)


def test_a_change_to_an_algorithms_config_applies_or_is_refused(run):
    with tiny().build(run) as algorithm:
        algorithm.train()
        algorithm.config.training(updates=44)
        assert algorithm.train()["updates"] == 44
        algorithm.config.training(n_critics=3)
        with pytest.raises(InputError, match=r"train.n_critics cannot change"):
            algorithm.train()


def test_a_column_named_like_a_state_keeps_its_rows():
    batch = SampleBatch(state_index=[1, 2, 3], obs=[4, 5, 6])
    assert [each["state_index"].tolist() for each in minibatches(batch, 2, False)] == [[1, 2], [3]]


def test_a_replayed_episode_shares_numpys_generator_as_it_did(run, capsys):
    train(tiny("plants:Gusty").rollouts(num_envs=2), run)
    episode = entries(run, "rollout")[0]["episodes"][1]
    command("replay", run, episode["id"])
    assert f"return {episode['reward']:.9g}." in capsys.readouterr().out


def test_a_kernel_is_compiled_anew_when_a_constant_from_elsewhere_changes():
    Path("scaled.py").write_text(
        "import sys\n"
        "import numpy as np\n"
        "from tqcflow.stages.learner.kernels.program import Floats, Program, kernel\n"
        "FACTOR = float(sys.argv[1])\n"
        "@kernel\n"
        "def scale(x: Floats) -> None:\n"
        "    x[0] *= FACTOR\n"
        "x = np.ones(1, np.float32)\n"
        "Program([[[scale(x)]]]).run(1, 1)\n"
        "print(x[0])\n"
    )
    said = [subprocess.check_output([sys.executable, "scaled.py", n], text=True) for n in "23"]
    assert said == ["2.0\n", "3.0\n"]
