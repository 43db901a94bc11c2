import pytest
from runs import tiny

from tqcflow.flows.runners import open_runner
from tqcflow.flows.runners.cluster import ray_options
from tqcflow.stages.errors import InputError


@pytest.mark.parametrize(
    ("stage", "device", "gpus", "offered", "asked"),
    [
        ("train", "auto", "auto", 2, 1),
        ("train", "auto", "auto", 0, None),
        ("train", "cuda", "auto", 0, 1),
        ("train", "cpu", "auto", 2, None),
        ("train", "auto", 2, 0, 2),
        ("rollout", "cuda", 2, 2, None),
    ],
)
def test_only_train_asks_for_a_gpu(stage, device, gpus, offered, asked):
    config = (
        tiny().training(device=device).resources("train", gpus=gpus).resources(stage, memory="1.5g")
    )
    options = ray_options(config, stage, {"GPU": offered})
    assert (options.get("num_gpus"), options["memory"]) == (asked, 1.5 * 2**30)


def test_no_cluster_is_started_behind_the_users_back():
    with pytest.raises(InputError, match="Set RAY_ADDRESS"):
        open_runner("ray", None, tiny())


@pytest.mark.services
def test_on_two_nodes(without_a_network):
    without_a_network("two_nodes.py")
