"""The quick ways to act and to play give what the plain ones do."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from runs import rows, summary, tiny, train

from tqcflow.stages import load_policy
from tqcflow.stages.envs.processes import spare_cores, worker_pool
from tqcflow.stages.model.layers import ELU, ReLU, Tanh
from tqcflow.stages.model.network import Network, perceptron
from tqcflow.stages.model.ops.numpy_ops import NUMPY
from tqcflow.stages.model.single_row import single_row_forward


@pytest.mark.parametrize("activation", [ReLU, ELU, Tanh])
@pytest.mark.parametrize(("widths", "blocks"), [([3, 9, 4], 0), ([3, 9, 4], 1), ([20, 5, 8, 1], 3)])
def test_one_row_goes_through_a_network_as_in_a_batch(widths, blocks, activation):
    network, rng = Network(perceptron(widths, activation, blocks)), np.random.default_rng(0)
    tensors, inputs = network.initial(rng), rng.standard_normal((6, widths[0]), np.float32)
    found = np.array([*map(single_row_forward(network, tensors), inputs)])
    assert found.dtype == np.float32
    assert found == pytest.approx(network.forward(NUMPY, tensors, inputs), abs=1e-5)


def test_threads_may_share_a_policy(run):
    train(tiny().policies(hidden=[64]), run)
    policy, observations = load_policy(run), np.linspace(-1, 1, 4000, dtype=np.float32)[:, None]
    with ThreadPoolExecutor(4) as threads:
        assert np.array_equal(
            [*threads.map(policy.act, observations)], [*map(policy.act, observations)]
        )


@pytest.mark.parametrize(
    "config",
    [
        tiny().rollouts(noise_repeat=3).evaluation(baseline="hooks:follow").general(start_from="baseline"),
        tiny("Chooser"),
        tiny("Nested").policies(recurrent="gru", memory_size=16),
        tiny("Mixed"),
    ],
    ids=["held noise and a baseline", "masks", "memory", "mixed actions"],
)  # fmt: skip
def test_a_lone_agents_loop_records_what_the_general_one_does(config, tmp_path):
    found = []
    for isolate in False, True:  # which takes the general loop
        train(config.environment(isolate=isolate), run := tmp_path / str(isolate), 2)
        played = summary(run)["rounds"][-1]["evaluation"]
        found.append(
            (
                rows(run, 1),
                rows(run, 2),
                [played[key] for key in ("mean", "action_change", "critics")],
            )
        )
    for ours, theirs in zip(found[0][:2], found[1][:2], strict=True):
        assert list(ours) == list(theirs)
        for name in ours:
            np.testing.assert_array_equal(ours[name], theirs[name], name, strict=True)
    assert found[0][2] == found[1][2]


@pytest.fixture
def eager_to_share(monkeypatch, logged):
    monkeypatch.setattr(worker_pool, "usable_cores", lambda: 3)
    for name in "_WORTH_STARTING", "_WORTH_SHARING", "_WORTH_A_CALL":
        monkeypatch.setattr(spare_cores, name, 0)


def score_and_processes(tmp_path, name, cpus=None, **kwargs):
    (folder := tmp_path / f"{name}-steps").mkdir()
    config = tiny("Shared", folder=str(folder), **kwargs).evaluation(episodes=12)
    config.resources("evaluate", cpus=cpus)
    last = train(config, tmp_path / name, 2)[-1]["evaluation"]
    return (last["mean"], last["std"], last["held_out"]["mean"]), len([*folder.glob("*.pid")])


def test_a_score_is_shared_out_over_idle_cores_and_stays_the_same(tmp_path, eager_to_share, caplog):
    alone, together = (score_and_processes(tmp_path, str(cpus), cpus) for cpus in (1, None))
    assert (together, alone[1]) == ((alone[0], 3), 1)
    assert "goes on in one process" not in caplog.text


@pytest.mark.parametrize(
    ("second", "cause"),
    [("fails", "no licence"), ("waits", "did not answer"), ("interferes", "another episode")],
)
def test_a_simulator_that_must_be_alone_gets_its_true_score(second, cause, tmp_path, eager_to_share, caplog, monkeypatch):  # fmt: skip
    monkeypatch.setattr(spare_cores, "_PATIENCE", 1 if second == "waits" else 30)
    alone, _ = score_and_processes(tmp_path, "alone", 1, second=second)
    assert score_and_processes(tmp_path, "together", second=second)[0] == alone
    (said,) = (x for x in caplog.messages if "goes on in one process" in x)
    assert cause in said
    for file in tmp_path.glob("*/*.pid"):
        with pytest.raises(ProcessLookupError):
            os.kill(int(file.stem), 0)
