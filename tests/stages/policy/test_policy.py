import dataclasses
import subprocess
import sys

import numpy as np
import pytest
import torch
from runs import contents, rows, tiny, train
from simulators import Nested

from tqcflow.stages import load_policy
from tqcflow.stages.errors import DamagedRunError, InputError
from tqcflow.stages.model.heads.gaussian import squashed_gaussian
from tqcflow.stages.model.ops.torch_ops import TorchOps
from tqcflow.stages.model.preprocessor import Moments, ObsPreprocessor
from tqcflow.stages.model.tensors import under
from tqcflow.stages.policy.acting import Actor
from tqcflow.stages.policy.policy_file import PolicyFile
from tqcflow.stages.policy.serving import Policy
from tqcflow.stages.spaces.definitions import Box, Spaces


def box(size):
    return Box.between(-np.ones(size), np.ones(size), np.float32)


def stored_policy(run, result):
    return PolicyFile.from_bytes((run / result["checkpoint"]["default"]["policy"]).read_bytes())


def test_statistics_survive_saving_and_are_not_changed_by_use():
    policy = PolicyFile.initial(tiny(), "default", Spaces(observation=box(1), action=box(1)))
    moments = policy.moments.merged(np.array([[1.0]])).merged(np.array([[2.0], [3.0]]))
    data = dataclasses.replace(policy, moments=moments).to_bytes()
    reloaded = PolicyFile.from_bytes(data)
    Policy(reloaded).act([100])
    assert reloaded.preprocessor()(np.float32([[3]])).item() == pytest.approx(1.2247, abs=1e-4)
    assert reloaded.to_bytes() == data


def test_tiny_columns_are_scaled_constant_ones_are_not_and_outliers_are_clipped():
    encode = ObsPreprocessor.of(box(2), Moments.empty(2).merged(np.array([[1e-6, 5], [3e-6, 5]])))
    assert encode(np.float32([[3e-6, 6], [1, 5]])) == pytest.approx(np.array([[1, 1], [10, 0]]))


def test_float64_observations_keep_their_last_digit(run):
    result = train(tiny("Odometer"), run)[0]
    obs = rows(run)["obs"][:2]
    assert obs.tolist() == [[1e8], [1e8 + 1]]
    assert stored_policy(run, result).preprocessor()(obs).tolist() == [[-1], [1]]


def test_nested_observations_have_one_encoding_whatever_the_key_order(tmp_path):
    results = [train(tiny("Nested", reverse=r), tmp_path / str(r), 2)[1] for r in (False, True)]
    assert results[0]["digest"] == results[1]["digest"]
    run = tmp_path / "True"
    row = rows(run)["obs"][1]
    assert row.tolist() == [1, 2, 1, 0, 1, -1]  # arm (choices, number), gear, speed
    space = stored_policy(run, results[1]).spaces.observation
    assert ObsPreprocessor.of(space, None)(row).tolist() == [1, 1, -1, 0, 1, 0, 0, 1, 0, 1, 0]
    first, second = (load_policy(run).act(Nested(r).reset()[0]) for r in (False, True))
    assert first.shape == (2, 2)
    assert (first == second).all()


def test_acting_in_numpy_equals_the_torch_network():
    config = tiny().policies(hidden=[9, 5], blocks=0)
    policy = PolicyFile.initial(config, "default", Spaces(observation=box(4), action=box(3)))
    policy.weights["actor.2.bias"][:] = [10, 0, 0, 0, 5, -30]
    obs, noise = (np.random.default_rng(0).standard_normal((6, n), np.float32) for n in (4, 3))
    tensors = {name: torch.tensor(x) for name, x in under("actor", policy.weights).items()}
    head = policy.spec.actor.forward(TorchOps(), tensors, torch.tensor(obs))
    expected = squashed_gaussian(head, torch.tensor(noise))
    actor = Actor(policy)
    own_head, _ = actor.forward(obs, actor.blank_states(6))
    for ours, theirs in zip(
        actor.head.decide("sample", own_head, noise, None), expected, strict=True
    ):
        assert ours == pytest.approx(theirs.numpy(), rel=1e-5, abs=1e-5)
    assert actor.head.decide("best", own_head, noise, None).actions == pytest.approx(
        head[:, :3].tanh().numpy(), abs=1e-6
    )


def test_loading_takes_a_round_and_only_reads(run):
    results = train(tiny(), run, 2)
    before = contents(run)
    policy = load_policy(run, round=1)
    assert (policy.round, policy.digest) == (1, results[0]["digest"])
    assert contents(run) == before
    with pytest.raises(InputError, match=r"no trained round 3. Pass a round from 1 to 2"):
        load_policy(run, round=3)
    with pytest.raises(InputError, match=r"shape \(2,\), but its space has shape \(1,\)"):
        policy.act([1, 2])
    with pytest.raises(InputError, match="not finite"):
        policy.act([np.nan])


def test_loading_imports_no_simulator_and_no_framework(run):
    train(tiny().general(imports=["simulators"]), run)
    script = (
        "import sys; from tqcflow.stages import load_policy; load_policy('run').act([0.0])\n"
        "print({'simulators', 'gymnasium', 'torch', 'prefect', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_an_altered_policy_file_is_refused(run):
    path = run / train(tiny(), run)[0]["checkpoint"]["default"]["policy"]
    path.write_bytes(path.read_bytes()[:-1] + b"!")
    with pytest.raises(DamagedRunError, match=f"{path.name} is damaged"):
        load_policy(run)
