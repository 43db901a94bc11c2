"""The model's spec, and one forward pass for numpy and torch."""

import json

import numpy as np
import pytest
import torch
from runs import classic, tiny, train
from safetensors import safe_open

from tqcflow.stages.errors import InputError
from tqcflow.stages.model.build import build_spec, infer_spec
from tqcflow.stages.model.layers import LayerNorm, Linear, ReLU, Residual
from tqcflow.stages.model.memory import GRU, LSTM
from tqcflow.stages.model.network import Network
from tqcflow.stages.model.ops.numpy_ops import NUMPY
from tqcflow.stages.model.ops.torch_ops import TorchOps
from tqcflow.stages.model.plain import from_data, to_data
from tqcflow.stages.policy.policy_file import PolicyFile
from tqcflow.stages.spaces.definitions import Box, Discrete, Spaces
from tqcflow.stages.train.settings import initial_learner

BOX = Box.between(-np.ones(3), np.ones(3), np.float32)
GEARS = Discrete(shape=(2,), n=(2, 3), start=(0, 5))


@pytest.mark.parametrize("ops", [NUMPY, TorchOps()], ids=["numpy", "torch"])
def test_a_forward_pass_by_hand(ops):
    network = Network((Linear("0", 1, 2), ReLU(), Linear("1", 2, 1)))
    values = {"0.weight": [[1], [-1]], "0.bias": [1, 1], "1.weight": [[2, 3]], "1.bias": [0.5]}
    tensors = {name: ops.constant(np.float32(x)) for name, x in values.items()}
    assert network.forward(ops, tensors, ops.constant(np.float32([[2], [0]]))).tolist() == [
        [6.5],
        [5.5],
    ]
    assert network.weight_count == 7


@pytest.mark.parametrize("ops", [NUMPY, TorchOps()], ids=["numpy", "torch"])
def test_a_residual_layer_norm_by_hand(ops):
    found = Residual((LayerNorm(),)).forward(ops, {}, ops.constant(np.float32([[1, 5]])))
    assert found[0].tolist() == pytest.approx([1 - 1, 5 + 1], abs=1e-5)


@pytest.mark.parametrize("kind", [GRU, LSTM])
def test_stepping_a_memory_equals_torchs_own_cell(kind):
    memory, rng, ops = kind(3, 4), np.random.default_rng(0), TorchOps()
    tensors = {name: torch.tensor(x) for name, x in Network((), memory).initial(rng).items()}
    sequences, state = torch.randn(5, 2, 3), torch.zeros(2, memory.state_size)
    for step in sequences:
        state = memory.step(ops, tensors, step, state)
    assert torch.allclose(state[:, :4], memory.unroll(tensors, sequences)[-1], atol=1e-6)


@pytest.mark.parametrize("recurrent", [None, "gru", "lstm"])
@pytest.mark.parametrize(("observation", "action"), [(BOX, GEARS), (GEARS, BOX)])
def test_a_spec_survives_json_and_is_what_its_tensors_imply(recurrent, observation, action):
    config = classic().policies(recurrent=recurrent, hidden=[5, 4]).training(n_critics=3)
    spaces = Spaces(observation=observation, action=action)
    spec, policy = build_spec(config, spaces), PolicyFile.initial(config, "default", spaces)
    assert from_data(json.loads(json.dumps(to_data(spec)))) == spec
    learner = initial_learner(config, "default", policy)
    assert infer_spec(policy.tensors() | learner.tensors, spaces) == spec


def test_both_checkpoint_files_hold_the_spec(run):
    def stored(path):
        with safe_open(run / path, "numpy") as file:
            return json.loads(file.metadata()["tqcflow"])["model"]

    policy, learner = map(stored, train(tiny(), run)[0]["checkpoint"]["default"].values())
    assert policy == learner
    assert policy["critics"]["layers"][0] == {
        "type": "Linear",
        "name": "0",
        "inputs": 2,
        "outputs": 16,
    }


@pytest.mark.parametrize("layer", [{"type": "Attention"}, {"type": "ReLU", "leak": 0.1}])
def test_an_unknown_layer_is_refused(layer):
    with pytest.raises(InputError, match=f"has a {layer['type']} that this tqcflow does not know"):
        from_data({"type": "Network", "layers": [layer]})
