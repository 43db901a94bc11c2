"""What the user gave reaches the learner as it was meant, or is refused."""

import json
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from runs import TINY, command, rows, summary, tiny, train

from tqcflow.stages import TQCConfig, load_policy
from tqcflow.stages.engine.opening import open_run
from tqcflow.stages.engine.warm_start import begin
from tqcflow.stages.errors import InputError
from tqcflow.stages.store.entries import Configured
from tqcflow.stages.store.log import entry_path
from tqcflow.stages.store.run import Run

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("kwargs", "collecting", "reward"),
    [
        ({}, {"waypoints": [[0, 1], [2, 3]]}, 6),
        ({"waypoints": []}, {"waypoints": [[0, 1], [200, 3]]}, 204),
        ({"wind": 0}, {"wind": [[0, 1], [2, 3]]}, 1),
        ({}, {"waypoints": [[0, 1], [200, 3]]}, 204),
        ({}, {"wind": [[0, 1], [2, 3]]}, 1),
    ],
)
def test_a_list_of_pairs_is_a_schedule_only_where_a_number_belongs(run, kwargs, collecting, reward):
    config = tiny("plants:Route", **kwargs).rollouts(env_kwargs=collecting)
    train(config, run)
    assert set(rows(run)["rewards"]) == {reward}


def test_a_list_of_pairs_for_an_argument_without_a_default_is_refused(run):
    config = tiny("ovens:Fouled").rollouts(env_kwargs={"other": [[0, 1], [2, 3]]})
    with pytest.raises(InputError, match="may be a schedule or a plain list"):
        config.build(run)


@pytest.mark.parametrize("name", ["MoonPendulum-v0", "Pendulum-v1"])
@pytest.mark.real_start
def test_an_id_that_the_script_registers_reaches_the_workers(run, name, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec(
        name, "gymnasium.envs.classic_control:PendulumEnv", max_episode_steps=5
    )
    monkeypatch.setitem(gymnasium.registry, name, spec)
    assert train(tiny(name), run)[0]["evaluation"]["length"] == 5


def test_a_cell_that_is_run_again_takes_effect_from_the_next_round(run, monkeypatch):
    def cell(wage):
        names = {"__name__": "__main__"}
        exec(
            f"import plants\nclass Plant(plants.Cart):\n    def reward(self): return {wage}", names
        )
        monkeypatch.setattr(sys.modules["__main__"], "Plant", names["Plant"], raising=False)
        return names["Plant"]

    with tiny().environment(cell(1)).build(run) as algorithm:
        algorithm.train()
        cell(7)
        algorithm.train()
    assert (set(rows(run, 2)["rewards"]), summary(run)["served"]["mean"]) == ({7}, 35)


def configure(run, file=None, **overrides):
    if file is not None:
        Path("plant.json").write_text(json.dumps(file))
    opened, config = open_run(None if file is None else "plant.json", run, overrides)
    begin(opened, config, {})
    return config


def test_a_line_that_is_deleted_from_the_file_is_undone(run):
    short = TINY | {"env.id": "simulators:Target"}
    configure(run, short | {"env.kwargs.bonus": 1, "train.tau": 0.5})
    train(TQCConfig.from_file("plant.json"), run)
    configure(run, **{"train.gamma": 0.5})
    assert configure(run, {"train.n_step": 2}).env.kwargs == {"bonus": 1}  # it names no simulator
    config = configure(run, short)
    assert (config.env.kwargs, config.train.tau, config.train.gamma) == ({}, 0.02, 0.5)


def as_an_earlier_release(run, change):
    opened = Run.existing(run)
    config = json.loads(json.dumps(opened.state.current.config))
    change(config)
    opened.log.commit(lambda state: Configured(digest="earlier", config=config))


def test_check_sees_a_time_limit_that_is_called_a_termination(caplog):
    for ending in "truncated", "terminated":
        assert "terminated at step" not in caplog.text
        command(
            "check", "simulators:Counter", "--set", f"env.kwargs={{length: 9, ending: {ending}}}"
        )
    assert "every episode terminated at step 9" in caplog.text


@pytest.mark.parametrize("key", ["track.mlflow", "env.kwargs.token"])
def test_a_password_in_an_address_is_refused_or_hidden(run, key, capsys):
    address = "http://user:hunter2@127.0.0.1:9"
    with pytest.raises(InputError, match=r"has a password in an address.*\$\{NAME\}") as error:
        tiny().general(**{key: address}).build(run)
    assert "hunter2" not in str(error.value)
    assert not run.exists()
    for harmless in "http://user:${WORD}@host", "http://host:80/a@b", "me@host:22":
        tiny().general(**{key: harmless}).validate()

    train(tiny(), run)
    as_an_earlier_release(run, lambda config: config["track"].update(mlflow=address))
    command("show", run, "--json"), command("report", run)
    for text in capsys.readouterr().out, Path("report.html").read_text():
        assert "user:***@127.0.0.1" in text
        assert "hunter2" not in text


def test_tensorboard_takes_no_bucket(run):
    with pytest.raises(InputError, match="s3://boards/a must be a local folder"):
        tiny().tracking(tensorboard="s3://boards/a").build(run)
    assert not Path("s3:").exists()


def test_a_damaged_run_does_not_stop_its_folders_report(tmp_path):
    for name in "sound", "damaged":
        train(tiny(), tmp_path / "runs" / name)
    (tmp_path / "runs/damaged" / entry_path(2)).write_text("{")
    command("report", "runs")
    page = Path("report.html").read_text()
    assert "A run is left out" in page
    assert "Round 1 is promoted" in page


ON_WINDOWS = """
import os, sys, numpy, pydantic
from tqcflow.stages import TQCConfig, load_policy
opened = os.open
def no_folders(path, *more):
    if os.path.isdir(path):
        raise PermissionError(13, "Permission denied")
    return opened(path, *more)
os.open, sys.platform = no_folders, "win32"
sys.modules.update(fcntl=None, resource=None)
print(load_policy("run").act([0.5]).shape)
TQCConfig().build("run")
"""


def test_windows_serves_and_refuses_the_rest(run):
    train(tiny(), run)
    done = subprocess.run([sys.executable, "-c", ON_WINDOWS], capture_output=True, text=True)
    assert done.stdout == "(1,)\n"
    assert "on Windows, tqcflow only reads runs" in done.stderr


@pytest.mark.parametrize("encoder", ["Branching", "Counting"])
def test_an_encoder_whose_trace_is_wrong_is_not_exported(run, encoder):
    train(tiny("plants:Speckled").policies(encoder=f"networks:{encoder}"), run)
    with pytest.raises(InputError, match=f"networks:{encoder} could not be traced"):
        command("export", run, "--out", "policy.onnx")
    assert not Path("policy.onnx").exists()


def test_a_lazy_encoder_trains_and_exports(run):
    import onnxruntime

    train(tiny().policies(encoder="networks:Lazy"), run)
    command("export", run, "--out", "policy.onnx")
    (exported,) = onnxruntime.InferenceSession("policy.onnx").run(
        ["action"], {"obs": np.float32([[0.5]])}
    )
    assert exported[0] == pytest.approx(load_policy(run, trust_code=True).act([0.5]), abs=1e-5)


def test_an_export_that_acts_otherwise_is_not_written(run):
    train(tiny().general(imports=["smoothing"]).policies(connectors=["Smooth"]), run)
    with pytest.raises(InputError, match="differ from load_policy's"):
        command("export", run, "--out", "policy.onnx", "--import", "smoothing")
    assert not Path("policy.onnx").exists()


def test_torchs_newer_precision_setting_is_no_obstacle(run, monkeypatch):
    monkeypatch.setattr(torch.backends, "fp32_precision", "tf32")
    train(tiny().policies(activation="elu"), run)
    assert torch.backends.fp32_precision == "tf32"
