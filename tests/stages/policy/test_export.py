"""onnxruntime gives `load_policy`'s actions."""

import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from runs import command, rows, tiny, train

from tqcflow.stages import load_policy
from tqcflow.stages.errors import InputError
from tqcflow.stages.store.run import Run

KINDS = {
    "continuous": tiny("Pendulum-v1").environment(max_episode_steps=10),
    "float64, with blocks": tiny("Odometer"),
    "nested observations": tiny("Nested").policies(normalize_obs=False),
    # Trained long enough for its choice to depend on the observation.
    "discrete": tiny("CartPole-v1").policies(hidden=[16, 8]).training(updates=300),
    "masked lstm": tiny("Chooser").policies(recurrent="lstm"),
    "gru": tiny("Nested").policies(recurrent="gru"),
}
# Steps a batch of episodes, carrying the state, with nothing but numpy and onnxruntime.
SERVE = """
import sys, numpy as np, onnxruntime
session, given, actions = onnxruntime.InferenceSession("policy.onnx"), np.load("given.npz"), []
shapes = {each.name: each.shape[1:] for each in session.get_inputs()}
feed = {"state": np.zeros((given["obs"].shape[1], *shapes["state"]), "f4")} if "state" in shapes else {}
feed |= {"action_mask": given["mask"]} if "action_mask" in shapes else {}
for obs in given["obs"]:
    action, *state, _ = session.run(None, feed | {"obs": obs})
    feed |= {"state": state[0]} if state else {}
    actions.append(action)
np.save("actions.npy", actions)
"""
CONNECTORS = """
from tqcflow.stages import ActionConnector, register_lambda_action_connector
register_lambda_action_connector("Opaque", lambda *output: output)

class Tripled(ActionConnector):
    def transform(self, actions, states, fetches):
        return 3 * actions + 0.9, states, fetches

    def onnx(self, op, actions):
        return op("Add", op("Mul", actions, 3.0), 0.9)
"""


def served(**given):
    """In a Python that has only these two libraries."""
    Path("libraries").mkdir(exist_ok=True)
    for library in np, onnxruntime:
        for path in Path(library.__file__).parent.parent.glob(f"{library.__name__}*"):
            if not (link := Path("libraries", path.name)).exists():
                link.symlink_to(path)
    np.savez("given.npz", **given)
    subprocess.run([sys.executable, "-S", "-c", SERVE], env={"PYTHONPATH": "libraries"}, check=True)
    return np.load("actions.npy")


@pytest.mark.parametrize("kind", KINDS)
def test_the_model_acts_as_the_policy_does(kind, run):
    train(KINDS[kind].training(actor_lr=0.03), run)
    masked = "masked" in kind
    command("export", run, "--out", "policy.onnx", *["--action-mask"] * masked)
    policy, space = load_policy(run), Run.existing(run).state.spaces["default"].observation
    rng, seen = np.random.default_rng(0), rows(run)["obs"]
    obs = seen[rng.integers(len(seen), size=(6, 25))]  # time, batch
    if "ested" not in kind and kind != "gru":
        obs += rng.normal(size=obs.shape) * rng.choice(
            [0.1, 30], obs.shape
        )  # past the clipping too
    masks = np.array(
        [[1, 1, 1, 1, 1], [1, 0, 0, 1, 1], [0, 1, 1, 0, 0], [1, 1, 0, 0, 1], [0, 1, 1, 1, 0]] * 5,
        bool,
    )
    expected = []
    for episode, mask in zip(obs.swapaxes(0, 1), masks, strict=True):
        policy.reset()
        expected.append(
            [
                policy.act(space.unflatten(row), action_mask=mask if masked else None)
                for row in episode
            ]
        )
    expected = np.swapaxes(expected, 0, 1)
    assert len(np.unique(expected)) > 1
    for batch in 25, 1:
        found = served(obs=obs[:, :batch], mask=masks[:batch])
        assert (found.shape, found.dtype) == (expected[:, :batch].shape, expected.dtype)
        assert np.abs(found - expected[:, :batch]).max() <= 1e-5


def test_a_connector_is_exported_or_named(tmp_path, monkeypatch):
    Path("plant_connectors.py").write_text(CONNECTORS)
    monkeypatch.setattr(sys, "path", [*sys.path])
    importlib.invalidate_caches()
    for name in "Opaque", "Tripled":
        train(
            tiny().general(imports=["plant_connectors"]).policies(connectors=[name]),
            tmp_path / name,
        )
    with pytest.raises(InputError, match="Import plant_connectors"):
        command("export", "Tripled", "--out", "policy.onnx")
    with pytest.raises(InputError, match="the connector Opaque cannot be exported"):
        command("export", "Opaque", "--out", "policy.onnx", "--import", "plant_connectors")
    assert not Path("policy.onnx").exists()
    command("export", "Tripled", "--out", "policy.onnx")
    obs = np.linspace(-1, 1, 9, dtype=np.float32)[:, None]
    expected = [load_policy("Tripled").act(row) for row in obs]
    assert served(obs=obs[None])[0] == pytest.approx(np.array(expected), abs=1e-5)
