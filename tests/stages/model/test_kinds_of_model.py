"""Images, users' encoders, mixed actions and memory, through every stage and into ONNX."""

import subprocess
import sys
import tracemalloc

import gymnasium
import numpy as np
import onnxruntime
import pyarrow.parquet as pq
import pytest
import torch
from runs import command, contents, summary, tiny, train
from simulators import Camera

from tqcflow.stages import load_policy
from tqcflow.stages.diagnostics.check import check
from tqcflow.stages.engine.opening import open_run
from tqcflow.stages.engine.runner import LocalRunner
from tqcflow.stages.errors import InputError
from tqcflow.stages.model.convolutions import Pixels, shift_at_random
from tqcflow.stages.model.heads.categorical import Categorical
from tqcflow.stages.model.heads.gaussian import Gaussian
from tqcflow.stages.model.heads.hybrid import Hybrid
from tqcflow.stages.policy.batch_actions import ToEnvActions, to_policy_actions
from tqcflow.stages.policy.loading import find_policy
from tqcflow.stages.spaces.definitions import Box
from tqcflow.stages.spaces.from_gymnasium import convert_spaces
from tqcflow.stages.store.run import Run
from tqcflow.stages.store.steps import Outcome, Step
from tqcflow.stages.train.replay import Replay

EYE_AND_GEAR = "Dict(eye=image(9, 12, 3), gear=Discrete(3))"
MIXED = "Tuple([Discrete(3, start=-1), Box(0, 5, (2,)), MultiBinary(2), Box(2, 9, (1,), np.int32)])"
KINDS = {
    "an image": tiny("Camera", observation="image(52, 50, 3)").training(replay_capacity=30, n_step=2),
    "stacks beside numbers": tiny("Camera", observation="Dict(a=image(2, 8, 9, 3), b=Box(0, 9, (2,)), c=image(4, 16, 8), d=Discrete(2))", action="Discrete(3)").training(prioritized=True),
    "an image with memory": tiny("Camera", observation="image(24, 24)").policies(recurrent="gru", burn_in=2),
    "a user's encoder": tiny("Camera", observation=EYE_AND_GEAR).policies(encoder="networks:Mixed"),
    "mixed actions": tiny("Camera", observation="Box(-1, 1, (2,))", action=MIXED),
    "named choices": tiny("Camera", observation="Box(-1, 1, (2,))", action="Dict(a=Discrete(2), b=Discrete(3, start=5))"),
    "integers": tiny("Camera", observation="Box(-1, 1, (2,))", action="Box(-50, 50, (2,), np.int64)"),
    "tuned memory over n steps": tiny("Camera", observation="Box(-1, 1, (2,))").policies(recurrent="lstm", max_seq_len=3).training(n_step=3, replay_capacity=33),
}  # fmt: skip


@pytest.mark.parametrize("config", KINDS.values(), ids=KINDS)
@pytest.mark.slow
def test_it_is_checked_resumes_reruns_and_exports(config, run):
    opened, resolved = open_run(config, run)
    with LocalRunner(opened) as runner:
        assert check(runner, resolved).round_seconds["train"] > 0
    train(config, "calm", 3), train(config, run, 2), train(config, run)
    assert contents("calm/checkpoints") == contents(run / "checkpoints")
    with LocalRunner(Run.existing(run)) as runner:
        assert {runner.execute(Step(stage, 2, rerun=True)) for stage in ("rollout", "train")} == {Outcome.REPRODUCED}  # fmt: skip
    first, last = (find_policy(Run.existing(run), n, None).file for n in (1, 3))
    moved = {name for name, x in first.weights.items() if (x != last.weights[name]).any()}
    assert moved == {name for name in first.weights if "running" not in name}

    command("export", run, "--round=3", "--out=policy.onnx")
    session, spaces = onnxruntime.InferenceSession("policy.onnx"), last.spaces
    env, policy = Camera(**config.env.kwargs), load_policy(run, 3, trust_code=True)
    env.reset(seed=0)
    feed = {x.name: np.zeros((1, *x.shape[1:]), np.float32) for x in session.get_inputs()}
    for obs in (env.observation_space.sample() for _ in range(5)):
        action, *state, _ = session.run(None, feed | {"obs": spaces.observation.flatten(obs)[None]})
        feed |= {"state": state[0]} if state else {}
        assert env.action_space.contains(ours := policy.act(obs))
        assert action.ravel() == pytest.approx(spaces.action.flatten(ours), abs=1e-5)


def stacked(env):
    return gymnasium.wrappers.FrameStackObservation(env, 4)


def test_each_frame_is_held_once_as_bytes(run):
    config = tiny("Camera", observation="image(32, 32, 3)").rollouts(steps=200)
    wrapper = {"id": "gymnasium.wrappers:FrameStackObservation", "kwargs": {"stack_size": 4}}
    train(config.environment(wrappers=[wrapper]), run)
    distinct = 50 * 5 * 32 * 32 * 3  # episodes of four steps show five pictures
    pixels = pq.read_table(run / summary(run)["rounds"][0]["samples"][0])["frames_0"]
    assert (str(pixels.type.value_type), len(pixels.combine_chunks().flatten())) == (
        "uint8",
        distinct,
    )

    opened = Run.existing(run)
    settings = opened.config().train.model_copy(update={"replay_capacity": 200})
    policy = find_policy(opened, 1, None).file
    tracemalloc.start()
    replay = Replay("default", policy, settings)
    replay.update(opened, 1, {})
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert distinct < held < 1.2 * distinct

    env, seed = stacked(Camera("image(32, 32, 3)")), opened.log.read(2).episodes[0].seed
    seen = [
        env.reset(seed=seed)[0].copy(),
        *(env.step(np.zeros(1, "f4"))[0].copy() for _ in range(4)),
    ]
    rows = replay.rows(np.arange(4))
    assert np.array_equal(rows["obs"], np.reshape(seen[:-1], (4, -1)))
    assert np.array_equal(rows["n_step_obs"], np.reshape(seen[1:], (4, -1)))


def test_a_stack_is_shifted_as_one_and_its_edge_repeated():
    ramp = np.arange(42, dtype=np.uint8)
    rows = np.tile(np.r_[7, np.broadcast_to(ramp, (2, 42, 42)).ravel()], (50, 1))
    moved = shift_at_random(rows, [Pixels(1, (2, 42, 42, 1))], np.random.default_rng(0))
    lines = {tuple(np.unique(row[1:].reshape(-1, 42), axis=0).ravel()) for row in moved}
    assert lines == {tuple((ramp.astype(int) + shift).clip(0, 41)) for shift in range(-2, 3)}
    assert set(moved[:, 0]) == {7}


def test_old_runs_and_small_grids_stay_flat(run):
    train(KINDS["an image"].model_copy(deep=True).policies(encoder="flat"), run)
    train(tiny("Camera", observation="image(7, 7, 3)"), "grid")
    assert [find_policy(Run.existing(x), 1, None).file.spec.encoder for x in (run, "grid")] == [
        None
    ] * 2


@pytest.mark.slow
def test_a_users_code_runs_only_with_consent(run):
    train(KINDS["a user's encoder"], run)
    with pytest.raises(InputError, match=r"networks:Mixed. .* trust_code=True"):
        load_policy(run)
    with pytest.raises(InputError, match=r"To consent to importing it"):
        tiny("Camera", observation=EYE_AND_GEAR).general(start_from=str(run)).build("next")
    script = (
        "import sys; sys.modules.update(networks=None, torch=None); from tqcflow.flows.cli import main\n"
        f"for sys.argv[1:] in ['show', '{run}'], ['export', '{run}', '--out=a.onnx']: main()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    with pytest.raises(InputError, match=r"gave the shape \(2, 1\) .* features_dim is 7"):
        tiny().policies(encoder="networks:Wrong").build("wrong")


def test_mixed_actions_map_to_the_policys_and_back():
    env = Camera("Box(0, 1)", MIXED)
    space = convert_spaces(env.observation_space, env.action_space, "it").action
    ours = np.float32([[-1, 0.5, -0.76, 2, 0, 1], [1, 0, 0.99, 0, 1, 0]])
    theirs = [[1, 0, 3.75, 0, 1, 2], [-1, 5, 2.5, 1, 0, 9]]
    assert ToEnvActions(space)(ours).tolist() == theirs
    ours[:, 2] = -7 / 8, 7 / 8  # the middles of the first and last of eight shares
    assert to_policy_actions(space, np.array(theirs)).tolist() == ours.tolist()


def test_the_hybrid_heads_terms_are_worked_out_by_hand():
    head, half = Hybrid(Gaussian(1), Categorical((3,))), np.log(0.5)

    def critics(x):  # one critic of one atom: the amount, times 1, 2 or 100
        return (x[:, -1:] * torch.tensor([1.0, 2, 100]))[None]

    outputs, masks = torch.tensor([[np.arctanh(0.5), 0, 0, 0, 9]]), torch.tensor([[1.0, 1, 0]])
    terms = head.estimate(critics, lambda x: x.mean((0, -1)), torch.zeros(1, 1), outputs, torch.zeros(2, 1, 2), masks)  # fmt: skip
    assert terms.value.item() == pytest.approx(0.75)
    assert terms.log_prob[0].tolist() == pytest.approx(
        [-np.log(2 * np.pi) / 2 - np.log(0.75), half]
    )
    assert terms.entropy_share[0].tolist() == pytest.approx([1, np.log(2) / np.log(3)])


@pytest.mark.parametrize(("low", "high"), [(-2.0, 2.0), (0.1, 0.7), (0.2, 1.1), (-0.1, 1.3)])
def test_rounding_takes_no_action_beyond_its_bounds(low, high):
    space = Box(shape=(1,), dtype="float64", low=(low,), high=(high,))
    lowest, highest = ToEnvActions(space)(np.float32([[-1], [1]]))[:, 0]
    assert low <= lowest < low + 1e-15
    assert high - 1e-15 < highest <= high
