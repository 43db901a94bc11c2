"""What `test_ray.py` runs inside its network namespace."""

import re
import socket
import subprocess

import pytest
from ray.cluster_utils import Cluster
from runs import TQCFLOW, digests, flow_runs, logs, saved, summary, tiny, train
from servers import running, wait_for


@pytest.fixture
def cluster(prefect, bucket, monkeypatch):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    assert subprocess.check_output(["ip", "route"]) == b""
    node = {"num_cpus": 1, "object_store_memory": 10**8}
    # A GPU only in name, to see where train is placed.
    cluster = Cluster(True, head_node_args={**node, "num_gpus": 1, "include_dashboard": False})
    other = cluster.add_node(**node)
    monkeypatch.setenv("RAY_ADDRESS", cluster.address)
    yield cluster, other
    cluster.shutdown()


def test_actors_stay_warm_and_a_missing_gpu_is_named(cluster, bucket, run, tmp_path, monkeypatch):
    import ray

    from tqcflow.flows import training_flow

    # All three fit on the GPU's node, so none has to give way to train.
    # On a busy machine, a slow start would be taken for a lack of room.
    monkeypatch.setattr("tqcflow.flows.runners.cluster.PATIENCE", 300)
    config = tiny("Process").rollouts(lag=1).resources("rollout", cpus=0.25)
    config.resources("train", cpus=0.5).resources("evaluate", cpus=0.25, keep_warm=False)
    rounds = training_flow(config, f"{bucket}/warm", rounds=3, runner="ray")["rounds"]
    assert len({each["rollout_return"] for each in rounds}) == 1  # it pays its process id
    assert len({each["evaluation"]["mean"] for each in rounds}) == 3
    wait_for(
        lambda: (
            not subprocess.run(
                ["pgrep", "-f", "tqcflow.stages.workers"], capture_output=True
            ).stdout
        )
    )
    assert not ray.is_initialized()

    said, asking = tmp_path / "said", saved(tiny().resources("train", gpus=2))
    with running([TQCFLOW, "check", asking, "--runner=ray"], said):
        wait_for(lambda: "a Ray node with 1 CPU, 2 GPU free" in said.read_text())


def test_a_node_dies_in_mid_rollout(cluster, prefect, bucket, run, tmp_path):
    (cluster, other), pause, url = cluster, tmp_path / "pause", f"{bucket}/run"
    config = tiny("Patient", pause=str(pause)).rollouts(shards=2).evaluation(shards=2)
    pause.touch()
    command = [TQCFLOW, "train", saved(config), "--run", url, "--rounds=2", "--runner=ray"]
    with running(command, tmp_path / "said") as process:
        # Each node has one CPU, so with two shards waiting, each is in the middle of one.
        wait_for(lambda: process.poll() or len(list(tmp_path.glob("pause.*"))) == 2, 200)
        cluster.remove_node(other, allow_graceful=False)
        wait_for(lambda: "will be tried again" in (tmp_path / "said").read_text(), 120)
        pause.unlink()
        process.wait(400)
    said = (tmp_path / "said").read_text()
    assert process.returncode == 0, said
    assert re.search(
        r"round 1 rollout, shard \d failed, and will be tried again: .* failed on Ray", said
    )

    train(config, run, 2)  # on the one CPU that is left, idle actors had to give way
    assert digests(url) == digests(run)
    scores = [[own["evaluation"] for own in summary(each)["rounds"]] for each in (url, run)]
    assert scores[0] == scores[1]
    assert f"Running on Ray node {cluster.head_node.node_id[:8]}" in logs(
        prefect, flow_runs(prefect)[0]
    )
