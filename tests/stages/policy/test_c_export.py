"""Compiled C gives `load_policy`'s actions, and both exports survive broken readings."""

import ctypes
import re
import subprocess
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import simulators
from hooks import Drifting
from runs import command, tiny, train

from tqcflow.stages import load_policy
from tqcflow.stages.errors import InputError
from tqcflow.stages.store.run import Run

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-O2"]
RESIDUAL = {"policy.residual": 0.1, "evaluate.baseline": "hooks:Drifting"}
KINDS = {
    "continuous": ("Pendulum-v1", {"policy.hidden": [256, 256], "env.max_episode_steps": 50}),
    "blocks": ("Odometer", {"policy.blocks": 1}),
    "discrete": ("CartPole-v1", {"train.updates": 300}),
    "mixed": ("Mixed", {"policy.max_change": 0.1}),
    "masked lstm": ("Chooser", {"policy.recurrent": "lstm"}),
    "gru": ("Nested", {"policy.recurrent": "gru"}),
    "residual": ("Target", RESIDUAL),
    "rate-limited": ("Pendulum-v1", {"policy.max_change": 0.05, "env.max_episode_steps": 50}),
    "all at once": ("Target", RESIDUAL | {"policy.max_change": 0.2, "policy.recurrent": "gru"}),
}


def exported(kind, run):
    simulator, settings = KINDS[kind]
    settings = settings | {"train.actor_lr": 0.003, "evaluate.promote": "manual"}
    train(tiny(simulator).general(**settings), run, 2)
    for name in "policy.c", "policy.onnx":
        command("export", run, "--round", 2, "--out", name)
    return gymnasium.make(simulator) if "-v" in simulator else getattr(simulators, simulator)()


class Compiled:
    """Called as the ONNX model is, with one row of each input."""

    def __init__(self):
        subprocess.run(
            ["gcc", *STRICT, "-shared", "-fPIC", "policy.c", "-o", "p.so", "-lm"], check=True
        )
        self.function = ctypes.CDLL(str(Path("p.so").resolve())).policy_act
        self.function.restype = ctypes.c_bool
        self.session = onnxruntime.InferenceSession("policy.onnx")
        types = {"float": "f4", "double": "f8"}
        self.inputs, self.outputs = (
            {x.name: np.zeros([1, *x.shape[1:]], types.get(t := x.type[7:-1], t)) for x in each}
            for each in (self.session.get_inputs(), self.session.get_outputs()[:-1])
        )

    def __call__(self, **given):
        for name, array in self.inputs.items():
            array.flat = given.get(name, array)
        arrays = [*self.inputs.values(), *self.outputs.values()]
        valid = self.function(*(array.ctypes.data_as(ctypes.c_void_p) for array in arrays))
        return self.outputs["action"].ravel().copy(), valid


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_it_acts_as_the_policy_does_over_whole_episodes(kind, run):
    env, compiled = exported(kind, run), Compiled()
    subprocess.run(["gcc", *STRICT, "policy.c", "policy_test.c", "-lm"], check=True)
    assert subprocess.run(["./a.out"]).returncode == 0

    spaces = Run.existing(run).state.spaces["default"]
    low, high = spaces.action.bounds()
    is_residual = "base_action" in compiled.inputs
    policy, actions = load_policy(run, 2, baseline=Drifting if is_residual else None), []
    for seed in range(5):
        (obs, info), controller, given, done = env.reset(seed=seed), Drifting(), {"state": 0}, False
        policy.reset()
        while not done:
            mask = info.get("action_mask") and np.concatenate(info["action_mask"])
            given |= {"obs": spaces.observation.flatten(obs), "action_mask": mask}
            action, valid = compiled(**given, base_action=controller(obs) if is_residual else 0)
            wanted = policy.act(obs, action_mask=mask)
            assert (np.abs(action - spaces.action.flatten(wanted)) <= 1e-5 * (high - low)).all()
            assert valid == policy.in_range(obs)
            given["state"] = compiled.outputs.get("new_state", action).copy()
            actions.append(action)
            obs, _, terminated, truncated, info = env.step(wanted)
            done = terminated or truncated
    assert len(np.unique(actions, axis=0)) > 1 or "masked" in kind

    for name in (name for name, x in compiled.inputs.items() if x.dtype.kind == "f"):
        for broken in np.nan, np.inf, -3e38:
            action, valid = compiled(**given | {"base_action": 0, name: broken})
            theirs, *states, their_valid = compiled.session.run(None, compiled.inputs)
            assert (valid, their_valid[0]) == (False, False)
            for each in action, theirs.ravel():
                assert ((each >= low) & (each <= high)).all()
            assert all(np.isfinite(each).all() for each in states)
    if "masked" in kind:
        allowed = compiled(**given | {"action_mask": [0, 1, 0, 0, 1]})[0]
        assert allowed.tolist() == [1, 27]
        assert not compiled(**given | {"action_mask": [1, 1, 0, 0, 0]})[1]


@pytest.mark.slow
def test_the_vectors_notice_another_policy(run):
    exported("residual", run)
    command("export", run, "--round", 1, "--out", "earlier/policy.c")
    subprocess.run(["gcc", "earlier/policy.c", "policy_test.c", "-lm"], check=True)
    assert subprocess.run(["./a.out"]).returncode == 1
    fast = subprocess.run(["gcc", "-c", "-ffast-math", "policy.c"], capture_output=True, text=True)
    assert "without -ffast-math" in fast.stderr


@pytest.mark.services
@pytest.mark.parametrize("kind", ["continuous", "masked lstm", "all at once"])
def test_the_vectors_pass_on_a_cortex_m4(kind, run):
    """With the commands in the docs."""
    page = (Path(__file__).parents[3] / "docs/deploying.md").read_text()
    (script,) = re.findall(r"```sh\n(arm-none-eabi-gcc.*?)```", page, re.DOTALL)
    exported(kind, run)
    assert subprocess.run(["sh", "-ec", script], stdin=subprocess.DEVNULL).returncode == 0
    command("export", run, "--round", 1, "--out", "earlier/policy.c")
    Path("earlier/policy.c").replace("policy.c")
    assert subprocess.run(["sh", "-ec", script], stdin=subprocess.DEVNULL).returncode == 1


def test_the_header_states_the_interface_and_keeps_names_as_text(run):
    train(tiny("plants:Labelled").policies(max_change=0.25), run)
    command("export", run, "--out", "pump 2.c")
    header, policy = Path("pump 2.h").read_text(), load_policy(run)
    for text in (
        f"Digest:   {policy.digest}",
        "Round:    1",
        "Standing: no rules",
        "bool pump_2_act(",
    ):
        assert text in header
    assert "[0] action: -1 to 1, changing by at most 0.25 in a step" in header
    assert "[0] obs.level __ int x;_: " in header
    assert header.count("*/") == 1
    assert int(re.search(r"Flash: +(\d+)", header)[1]) > 4 * 16 * 4
    assert not re.search(r"alloc|#include <(?!math)", Path("pump 2.c").read_text())


@pytest.mark.parametrize(
    ("config", "out", "message"),
    [
        (
            tiny("Camera", observation="image(24, 24)"),
            "policy.c",
            "with images or a policy.encoder cannot be exported as C",
        ),
        (tiny(), "policy.h", "for C, name policy.c"),
        (tiny(), '2".c', "also names the C function"),
    ],
)
def test_what_cannot_be_exported_is_refused(config, out, message, run):
    train(config, run)
    with pytest.raises(InputError, match=message):
        command("export", run, "--out", out)
    assert not [*Path().glob("*.[ch]")]
