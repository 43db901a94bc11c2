import numpy as np
import onnxruntime
import pytest
from runs import command, tiny, train

from tqcflow.stages import load_policy
from tqcflow.stages.model.layers import ELU, Tanh
from tqcflow.stages.model.ops.numpy_ops import NUMPY
from tqcflow.stages.model.ops.torch_ops import TorchOps


@pytest.mark.parametrize("ops", [NUMPY, TorchOps()], ids=["numpy", "torch"])
@pytest.mark.parametrize(("layer", "values"), [(ELU, [-0.63212, 200]), (Tanh, [-0.76159, 1])])
def test_by_hand(ops, layer, values):
    found = layer().forward(ops, {}, ops.constant(np.float32([-1, 200])))
    assert found.tolist() == pytest.approx(values, abs=1e-5)


@pytest.mark.learning
@pytest.mark.parametrize(("activation", "layer"), [("elu", "ELU"), ("tanh", "Tanh")])
def test_it_learns_on_the_reference_backend_acts_and_exports(activation, layer, run, caplog):
    config = tiny().rollouts(steps=200).policies(activation=activation, hidden=[32, 32])
    config.training(critic_hidden=[32, 32], updates=300, minibatch_size=64, gamma=0.5, device="cpu")
    config.training(actor_lr=3e-3, critic_lr=3e-3, alpha_lr=3e-3).evaluation(episodes=10)
    last = train(config, run, 5)[-1]
    assert f"the tuned update lacks {layer} layers" in caplog.text
    assert last["learner"] == "reference update on cpu"
    assert last["evaluation"]["mean"] > -0.5  # acting 0 scores −2

    command("export", run, "--out", "policy.onnx")
    obs, policy = np.linspace(-1, 1, 9, dtype=np.float32)[:, None], load_policy(run)
    (exported,) = onnxruntime.InferenceSession("policy.onnx").run(["action"], {"obs": obs})
    assert exported == pytest.approx(np.array([policy.act(row) for row in obs]), abs=1e-5)
