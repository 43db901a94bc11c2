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


def test_a_node_dies_in_mid_rollout(cluster, prefect, bucket, run, tmp_path):
    (cluster, other), pause, url = cluster, tmp_path / "pause", f"{bucket}/run"
    config = tiny("Patient", pause=str(pause)).rollouts(shards=2).evaluation(shards=2)
    pause.touch()
    command = [TQCFLOW, "train", saved(config), "--run", url, "--rounds=3", "--runner=ray"]
    with running(command, tmp_path / "said") as process:
        # Each node has one CPU, so with two shards waiting, each is in the middle of one.
        wait_for(lambda: process.poll() or len(list(tmp_path.glob("pause.*"))) == 2, 200)
        cluster.remove_node(other, allow_graceful=False)
        pause.unlink()
        process.wait(400)
    said = (tmp_path / "said").read_text()
    assert process.returncode == 0, said
    assert re.search(
        r"round 1 rollout, shard \d failed, and will be tried again: .* failed on Ray", said
    )

    train(config, run, 3)
    assert digests(url) == digests(run)
    scores = [[own["evaluation"] for own in summary(each)["rounds"]] for each in (url, run)]
    assert scores[0] == scores[1]
    assert f"Running on Ray node {cluster.head_node.node_id[:8]}" in logs(
        prefect, flow_runs(prefect)[0]
    )
