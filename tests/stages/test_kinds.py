"""Each kind of policy and option, through every stage, a stop and `load_policy`."""

import pytest
from runs import classic, contents, tiny, train

from tqcflow.stages import load_policy
from tqcflow.stages.diagnostics.check import check
from tqcflow.stages.engine.opening import open_run
from tqcflow.stages.engine.runner import LocalRunner

MIXED = {"a": "crew", "b": "boss"}
KINDS = {
    "multi-discrete with masks": tiny("Chooser").training(n_step=2),
    "classic, discrete, on the reference": classic("CartPole-v1").training(grad_clip=1),
    "blocks, clipped, and an odd count of updates": tiny().training(grad_clip=1, updates=7),
    "recurrent blocks": tiny("Chooser").policies(recurrent="gru"),
    "nested actions": tiny("WithSpaces", action="Dict(a=Box(0, 1), b=Box(0, 2, (2,)))"),
    "gru": tiny().policies(recurrent="gru", max_seq_len=3).training(replay_capacity=33, num_sgd_iter=2),
    "categorical lstm": tiny("Chooser").policies(recurrent="lstm", burn_in=0),
    "shared and recurrent": tiny("zoo:Shifts").policies(recurrent="gru").rollouts(num_envs=2),
    "separate and frozen": tiny("zoo:Shifts", odd_one="b").environment(policy_mapping=MIXED).training(policies=["boss"]),
    "turns": tiny("zoo:Turns").rollouts(noise_repeat=2),
    "hindsight and priorities": tiny("Goals").rollouts(hindsight=2).training(prioritized=True, replay_capacity=100),
    "discrete priorities": tiny("Chooser").training(prioritized=True, n_step=2),
    "epochs over standardised rewards": tiny().training(num_sgd_iter=3, standardize_fields=["rewards"]),
    "data parallel": tiny("zoo:Shifts", odd_one="b").environment(policy_mapping=MIXED).training(data_parallel=2, device="cpu"),
}  # fmt: skip


@pytest.mark.parametrize("config", KINDS.values(), ids=KINDS)
@pytest.mark.slow
def test_stopping_and_continuing_gives_the_same_tensors(config, tmp_path):
    calm = train(config, tmp_path / "calm", 3)
    train(config, tmp_path / "stopped", 2)
    train(config, tmp_path / "stopped")
    assert len({own["digest"] for own in calm}) == 3
    assert contents(tmp_path / "calm/checkpoints") == contents(tmp_path / "stopped/checkpoints")
    for name in calm[0]["checkpoint"]:
        assert load_policy(tmp_path / "stopped", 3, name).digest == calm[2]["digest"]


@pytest.mark.parametrize("kind", list(KINDS)[:-1])
def test_check_finds_nothing_wrong(kind, run):
    opened, config = open_run(KINDS[kind], run)
    with LocalRunner(opened) as runner:
        report = check(runner, config)
    # Some of these tasks have episodes of a few steps, and of one length.
    expected = "will collect", "every episode terminated at step"
    assert not [x for x in report.warnings if not any(each in x for each in expected)]
    assert report.round_seconds["train"] > 0
