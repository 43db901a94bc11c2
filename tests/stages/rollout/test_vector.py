"""`env.vector`, in each way of resetting."""

from contextlib import closing

import numpy as np
import pyarrow.parquet as pq
import pytest
from runs import command, digests, rows, tiny, train

from tqcflow.stages import load_policy
from tqcflow.stages.diagnostics.check import check
from tqcflow.stages.engine.opening import open_run
from tqcflow.stages.engine.runner import LocalRunner
from tqcflow.stages.errors import InputError, SimulatorOutputError

MODES = ["NextStep", "SameStep", "Disabled"]


def vector(name, steps=14, **kwargs):
    return tiny(name, **kwargs).environment(vector=True).rollouts(num_envs=2, steps=steps)


def arrow_types(run):
    schema = pq.read_schema(next(run.glob("samples/*")))
    return dict(zip(schema.names, schema.types, strict=True))


def episodes(batch, column):
    ids = batch["eps_id"]
    return {name: batch[column][ids == name].ravel().tolist() for name in dict.fromkeys(ids)}


@pytest.mark.parametrize("mode", MODES)
def test_only_real_steps_are_stored_with_their_true_last_observation(run, mode):
    (result,) = train(vector("vectors:counters", mode=mode).training(gamma=0.5, n_step=2), run)
    batch = rows(run)
    assert 14 <= batch.count == result["env_steps"] <= 15
    assert batch["obs"][:, 0].tolist() == batch["t"].tolist()
    assert batch["new_obs"][:, 0].tolist() == batch["rewards"].tolist() == (batch["t"] + 1).tolist()
    last = np.roll(batch["t"], -1) == 0
    assert (batch["terminateds"] ^ batch["truncateds"]).tolist() == last.tolist()
    for column, wanted in {
        "terminateds": ([False, True], [False, False, False]),
        "discounted_return": ([2, 2], [2.75, 3.5, 3]),
        "n_step_return": ([2, 2], [2, 3.5, 3]),
        "n_step_discount": ([0, 0], [0.25, 0.25, 0.5]),
    }.items():
        found = episodes(batch, column)
        assert (found["r1-s0-e1"], found["r1-s1-e1"]) == wanted
    assert result["rollout_return"] == (3 * 3 + 2 * 6) / 5
    assert result["evaluation"]["returns"] == [3, 3]


@pytest.mark.parametrize("mode", MODES)
def test_a_time_limit_of_ours_truncates(run, mode):
    config = vector("vectors:counters", mode=mode, lengths=[3, 99]).environment(max_episode_steps=4)
    train(config, run)
    batch = rows(run)
    assert batch["obs"][:, 0].tolist() == batch["t"].tolist()
    assert episodes(batch, "truncateds")["r1-s1-e0"] == [False, False, False, True]


def test_the_columns_are_those_of_a_plain_simulator_and_masks_are_obeyed(run, tmp_path):
    for kind in "Nested", "Chooser":
        train(vector("vectors:of", 40, kind=kind).policies(recurrent="gru"), run / kind, 2)
        train(tiny(kind), tmp_path / kind)
        found, plain = rows(run / kind, 2), rows(tmp_path / kind)
        assert {k: (x.dtype, x.shape[1:]) for k, x in found.items()} == {k: (x.dtype, x.shape[1:]) for k, x in plain.items()}  # fmt: skip
        assert arrow_types(run / kind) == arrow_types(tmp_path / kind)
    assert {tuple(action) for action in found["actions"]} == {(0, 25), (0, 26)}


def test_native_cartpoles_repeat_and_are_judged(run, tmp_path):
    config = (
        vector("CartPole-v1", 600).rollouts(num_envs=16, shards=2).environment(max_episode_steps=30)
    )
    config.evaluation(limits={"length": {"max": 30}}, baseline="hooks:idle", shards=2)
    train(config, run, 2), train(config, tmp_path / "twin"), train(config, tmp_path / "twin")
    assert digests(run) == digests(tmp_path / "twin")
    assert len(np.unique(rows(run, 2)["obs"][rows(run, 2)["t"] == 0], axis=0)) >= 32
    assert load_policy(run, 2).act([0, 0, 0, 0]) in (0, 1)


def test_every_simulator_plays_a_whole_episode_however_short_the_round(run):
    config = vector("Pendulum", 100)  # without its version, as `gymnasium.make` takes it
    opened, resolved = open_run(config, run)
    with closing(LocalRunner(opened)) as runner:
        assert check(runner, resolved).round_steps == 400
    train(config, run)
    assert rows(run)["t"].tolist() == [*range(200)] * 2


@pytest.mark.parametrize(
    "config",
    [vector("vectors:Fives", gives="copy"), vector("vectors:reusing", kind="SyncVectorEnv")],
    ids=["undeclared", "reused"],
)
def test_the_last_observation_and_info_are_those_before_the_reset(run, config):
    (result,) = train(config.evaluation(limits={"info_count": {"of": "last", "max": 0}}), run)
    batch = rows(run)
    assert batch["new_obs"].tolist() == (batch["obs"] + 1).tolist()
    assert (batch["new_obs"].max(), result["evaluation"]["info_count"]) == (5, 5)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (vector("vectors:Fives", gives="nothing"), "it was no reset, as autoreset_mode NEXT_STEP"),
        (vector("vectors:Fives", gives="copy", mode="NextStep"), "is NEXT_STEP, but it gave"),
        (vector("vectors:Fives", 10, gives="live obs"), r"overwrites info\['final_obs'\]"),
        (vector("vectors:Fives", 10, gives="live info"), r"overwrites info\['final_info'\]\['count'\]"),
        (vector("vectors:reusing", kind="AsyncVectorEnv"), "overwrites each member's last observation"),
    ],
)  # fmt: skip
def test_a_simulator_whose_steps_belie_its_mode_is_refused(run, config, message):
    with pytest.raises(SimulatorOutputError, match=message):
        train(config, run)
    assert not list(run.glob("samples/*"))


@pytest.mark.parametrize("own", [True, False])
def test_the_action_masks_method_is_obeyed(run, own):
    (result,) = train(vector("vectors:gears", 60, own=own).evaluation(baseline="hooks:idle"), run)
    assert set(rows(run)["actions"]) == {0, 1}
    assert not rows(run)["action_mask"][:, 2].any()
    assert result["evaluation"]["max"] < 0  # the third gear would pay 1 a step


@pytest.mark.parametrize(
    ("mode", "how", "message"),
    [
        ("SameStep", "final", r"step 2: .* info\['final_obs'\]"),
        ("Disabled", "mask", r"step 2: .* outside options\['reset_mask'\]"),
        ("NextStep", "nan", "step 1: column rewards is nan in simulator 1"),
    ],
)
def test_a_wrong_answer_is_named_and_can_be_played_again(run, mode, how, message):
    config = vector("vectors:counters", mode=mode)
    config.environment(wrappers=[{"id": "vectors:Spoilt", "kwargs": {"how": how}}])
    with pytest.raises(SimulatorOutputError, match=rf"(?s){message}.*replay \S+ r1-s0"):
        train(config, run)
    with pytest.raises(SimulatorOutputError, match=message):
        command("replay", run, "r1-s0")


def test_the_wrong_kind_of_simulator_is_refused(run):
    with pytest.raises(InputError, match=r"Set env.vector: true"):
        tiny("vectors:counters", num_envs=1, mode="NextStep").build(run)
    with pytest.raises(InputError, match=r"env.vector does not combine with env.isolate"):
        vector("CartPole-v1").environment(isolate=True).build(run)
