"""Trackers hold each round's points once, whatever is killed or away."""

import subprocess

import pytest
from runs import TQCFLOW, saved, summary, tiny, train
from servers import mlflow_server, wait_for
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tqcflow.stages.engine.runner import LocalRunner
from tqcflow.stages.store.run import Run
from tqcflow.stages.store.steps import Step

NAMES = ("evaluation/mean", "metrics/default/q")


def expected(run):
    rounds = summary(run)["rounds"]
    return [
        [
            (20 * x["round"], pytest.approx(x["evaluation"]["mean"]))
            for x in rounds
            if x["evaluation"]
        ],
        [(20 * x["round"], pytest.approx(x["metrics"]["default"]["q"])) for x in rounds],
    ]


def in_tensorboard(folder):
    (subfolder,) = folder.iterdir()
    events = EventAccumulator(str(subfolder), purge_orphaned_data=False).Reload()
    return [[(x.step, x.value) for x in events.Scalars(name)] for name in NAMES]


def test_tensorboard_after_an_outage_a_torn_write_and_a_rerun(run, tmp_path, caplog):
    config = tiny().tracking(tensorboard=str(board := tmp_path / "board")).evaluation(every=2)
    board.write_text("a file is in the folder's way")
    train(config, run, 2)
    assert caplog.text.count("track.tensorboard failed, and will catch up later") == 1
    board.unlink()
    with config.build(run) as algorithm:
        algorithm.train()
        wait_for(lambda: board.exists() and [*board.glob("*/events*")] and next(board.glob("*/events*")).stat().st_size)  # fmt: skip
        wait_for(lambda: in_tensorboard(board) == expected(run))

    (file,) = board.glob("*/events*")
    file.write_bytes(file.read_bytes()[:-70])
    train(config, run)
    assert in_tensorboard(board) == expected(run)
    with LocalRunner(Run.existing(run)) as runner:
        runner.execute(Step("train", 4, 0, True, {"train.updates": 3}))
    train(config, run, 2)
    assert in_tensorboard(board) == expected(run)


def test_a_real_mlflow_server_after_a_kill_and_an_outage(prefect, run, tmp_path):
    import mlflow

    (url, serve), board = mlflow_server(tmp_path), tmp_path / "board"
    config = tiny().tracking(mlflow=url, tensorboard=str(board))
    config.evaluation(scenarios={"wet & =cold//": {"bonus": 1}})

    def in_mlflow():
        client = mlflow.MlflowClient(url)
        experiment = client.get_experiment_by_name("tqcflow")
        found = client.search_runs([experiment.experiment_id]) if experiment else []
        histories = (
            client.get_metric_history(x.info.run_id, name) for x in found for name in NAMES
        )
        return [[(point.step, point.value) for point in history] for history in histories]

    command = [TQCFLOW, "train", saved(config), "--run", run]
    with serve(), subprocess.Popen([*command, "--rounds=1000"], stderr=subprocess.DEVNULL) as flow:
        try:
            wait_for(lambda: len((in_mlflow() or [[]])[0]) > 1, 120)
        finally:
            flow.kill()
    away = subprocess.run([*command, "--more=2"], capture_output=True, text=True, check=True)
    assert "track.mlflow failed, and will catch up later" in away.stderr
    with serve():
        train(config, run)
        assert in_mlflow() == expected(run) == in_tensorboard(board)


def test_mlflow_hears_of_a_changed_setting_after_a_failure_and_a_deletion(
    run, tmp_path, monkeypatch
):
    import mlflow

    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "/Users/plant")
    client = mlflow.MlflowClient(address := (tmp_path / "tracking").as_uri())
    client.delete_experiment(client.create_experiment("/Users/plant"))
    config = tiny().tracking(mlflow=address)
    with monkeypatch.context() as failing:
        failing.setattr(mlflow.MlflowClient, "log_batch", None)
        train(config, run)
    train(config, run)
    train(config.training(gamma=0.125), run)
    (found,) = client.search_runs([client.get_experiment_by_name("/Users/plant-2").experiment_id])
    assert (found.data.params["train.gamma"], found.data.tags["now.train.gamma"]) == (
        '"auto"',
        "0.125",
    )
