"""Scenarios, baselines, limits, held-out seeds, the critics' bias, and promotion by hand."""

import numpy as np
import pytest
import torch
from runs import command, contents, entries, rows, summary, tiny, train

from tqcflow.stages import SampleBatch, load_policy
from tqcflow.stages.engine.runner import LocalRunner
from tqcflow.stages.errors import InputError
from tqcflow.stages.evaluate.bias import compare, predict
from tqcflow.stages.learner.training_state import NowAndLater, TrainingState
from tqcflow.stages.learner.transitions import Histories
from tqcflow.stages.maintenance.gc import collect_garbage
from tqcflow.stages.maintenance.verify import verify
from tqcflow.stages.policy.loading import find_policy
from tqcflow.stages.policy.policy_file import LearnerFile
from tqcflow.stages.promotion.pin import pin
from tqcflow.stages.seeds import held_out_seed
from tqcflow.stages.store.run import Run
from tqcflow.stages.store.steps import Outcome, Step
from tqcflow.stages.train.settings import hyperparameters, learner_setup


def test_scenarios_and_the_baseline_play_the_same_seeds_however_it_is_sharded(tmp_path):
    def evaluation(shards):
        config = tiny("Echo").evaluation(
            scenarios={"reversed": {"gain": -2}}, baseline="hooks:Ramp"
        )
        return train(config.evaluation(episodes=3, shards=shards), tmp_path / str(shards))[0][
            "evaluation"
        ]

    result = evaluation(1)
    assert result["scenarios"]["reversed"]["returns"] == [-2 * x for x in result["returns"]]
    assert result["baseline"]["returns"] == [0.25 + 0.5 + 0.75 + 1 + 1] * 3  # clipped, and anew
    assert result["baseline"]["scenarios"]["reversed"]["mean"] == -7
    assert not result["promoted"]
    assert result["reason"].endswith("is below the baseline's 3.5")
    assert summary(tmp_path / "1")["promoted_round"] is None
    assert evaluation(2) == result


@pytest.mark.parametrize(
    ("settings", "promoted", "reason"),
    [
        ({"limits": {"info_wear": {"of": "last", "max": 3}, "length": [5, 5]}}, True, "its length of 5 (at least 5) keeps the limit of 5"),
        ({"limits": {"info_wear": {"of": "last", "max": 2}}}, False, "its average last info_wear of 3 in scenario hard is above the limit of 2"),
        ({"limits": {"worst_tenth": [99, None]}}, False, "is below the limit of 99"),
        ({"promote": "manual"}, False, "but evaluate.promote is manual"),
    ],
)  # fmt: skip
def test_limits_hold_in_every_scenario(run, settings, promoted, reason):
    config = tiny("Echo").environment(randomize={"gain": [0.9, 1.1]})
    config.evaluation(scenarios={"hard": {"gain": 3}}, **settings)
    entry = train(config, run)[0]["evaluation"]
    assert entry["promoted"] == promoted
    assert reason in entry["reason"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scenarios": {"typo": {"gian": 2}}}, "evaluate.scenarios.typo: .*gian"),
        ({"baseline": "hooks:nothing"}, "evaluate.baseline: module hooks has nothing named"),
        ({"limits": {"meen": [0, 1]}}, "evaluate.limits cannot be 'meen'"),
        ({"limits": {"mean": [1, 0]}}, "min of 1 above its max"),
    ],
)
def test_wrong_settings_are_refused_before_any_training(run, settings, message):
    with pytest.raises(InputError, match=message):
        train(tiny("Echo").evaluation(**settings), run)
    assert not run.exists()


def test_an_unusable_baseline_is_named(run):
    with pytest.raises(
        InputError, match=r"hooks:two_actions gave an unusable action.*shape \(2,\)"
    ):
        train(tiny().evaluation(baseline="hooks:two_actions"), run)


def test_the_reported_score_is_from_seeds_that_did_not_decide(run, capsys):
    evaluation = train(tiny("Lottery"), run)[0]["evaluation"]
    expected = [np.random.default_rng(held_out_seed(0, n)).normal(size=2).sum() for n in (0, 1)]
    assert evaluation["held_out"]["returns"] == pytest.approx(expected)
    assert not set(evaluation["returns"]) & set(evaluation["held_out"]["returns"])
    command("show", run)
    assert f"return of {np.mean(expected):.5g} over 2 held-out episodes" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("terminated", "predicted", "bias"),
    # With rewards of 1, γ = ½ and a bonus of 2, the values are 3.25, 2.5, 1, or all 4 without an end.
    [(True, [4.25, 3.5, 2], 1), (False, [4.0, 4, 4], 0), (False, [7.0, 7, 7], 3)],
)
def test_bias_by_hand(terminated, predicted, bias):
    batch = SampleBatch(
        rewards=[1.0] * 3, action_logp=[-1.0] * 3, terminateds=[False, False, terminated]
    )
    found = compare(np.array(predicted), batch, gamma=0.5, alpha=2)
    assert (found.predicted - found.realised) / found.weight == pytest.approx(bias)


@pytest.mark.parametrize("config", [tiny(), tiny("Chooser").policies(recurrent="lstm")])
def test_the_predictions_are_those_of_the_torch_critics(run, config):
    train(config, run)
    opened, batch = Run.existing(run), rows(run).take(range(4))
    policy = find_policy(opened, 1, None).file
    data = opened.load(opened.state.trained(1).checkpoint["default"].learner)
    learner = LearnerFile.from_bytes(data, policy)
    state = TrainingState(
        learner_setup(policy, learner, hyperparameters(config.train, policy.spec.head)), "cpu"
    )
    x = state.observe(torch.tensor(batch["obs"]))
    times = torch.arange(4)
    history = Histories(torch.cat([x, x[:1]])[:, None], times, 0 * times, times + 1)
    critics = state.networks["critics"]
    inputs, actions = (
        critics.inputs(NowAndLater(x, x), history).now,
        torch.tensor(batch["policy_actions"]),
    )
    expected = state.head.atoms(critics, inputs, actions).mean((0, 2)).detach()
    offset, scale, _ = learner.tensors["value_scale"]
    expected = offset + scale * expected.numpy()
    assert predict(learner, policy, batch) == pytest.approx(expected, abs=1e-5)


@pytest.mark.learning
def test_dropping_quantiles_lowers_the_bias(tmp_path):
    def critics(drop):
        config = tiny("Lottery", length=10).rollouts(steps=2000).evaluation(episodes=500)
        config.training(
            top_quantiles_to_drop_per_net=drop, updates=3000, minibatch_size=64, tau=0.05
        )
        config.training(gamma=0.9, critic_lr=3e-3, initial_alpha=0.01)
        return train(config, tmp_path / str(drop))[0]["evaluation"]["critics"]["default"]

    none, most = critics(0), critics(3)
    # Rewards are noise around 0, so that is the true value. Its standard error here is 0.15.
    assert (none["realised"], most["realised"]) == pytest.approx((0, 0), abs=0.45)
    assert most["bias"] < -1 < none["bias"]


def test_nothing_undoes_a_pin_until_it_is_lifted(run):
    config = tiny("Echo").training(
        actor_lr=3e-3, critic_lr=1e-2, keep_learners=2, initial_alpha=0.01
    )
    with config.build(run) as algorithm:
        for _ in range(4):
            algorithm.train()
        assert load_policy(run).round == 4
        pin(Run.existing(run), 1, "tried on site")
        later = algorithm.train()["evaluation"]
        assert later["reason"].endswith("but round 1 is pinned")
        with LocalRunner(Run.existing(run)) as runner:
            assert runner.execute(Step("evaluate", 5, rerun=True)) is Outcome.REPRODUCED
            changed = Step("train", 5, rerun=True, overrides={"train.updates": 11})
            assert runner.execute(changed) is Outcome.SUPERSEDED
            assert runner.execute(Step("evaluate", 5)) is Outcome.COMMITTED
            collect_garbage(runner.run)
            assert (load_policy(run).round, verify(runner.run)[1]) == (1, [])

            pin(runner.run, 5)
            before = contents(run)
            with pytest.raises(InputError, match="round 5 is pinned"):
                runner.execute(Step("train", 5, rerun=True, overrides={"train.updates": 12}))
            assert contents(run) == before
            for round in 2, None:
                pin(runner.run, round)
        assert load_policy(run).round == 2
        assert algorithm.train()["evaluation"]["promoted"]
    assert [entry["round"] for entry in entries(run, "promote")] == [1, 5, 2, None]
    assert summary(run)["pins"][0]["reason"] == "tried on site"


def test_a_pinned_round_without_a_score_plays_before_it_is_compared(run):
    with tiny().evaluation(every=2).build(run) as algorithm:
        algorithm.train()
        pin(Run.existing(run), 1)
        command("show", run)
        algorithm.train()
    assert [entry["round"] for entry in entries(run, "evaluate")] == [1, 2]
    assert "round 1's" in entries(run, "evaluate")[1]["reason"]
    with pytest.raises(InputError, match="no trained round 3"):
        command("promote", run, "--round", 3)
    with pytest.raises(InputError, match="either --round N or --auto"):
        command("promote", run)


def test_a_pin_between_two_shards_has_the_first_played_again(run):
    with (
        tiny().evaluation(every=2, shards=2).build(run) as algorithm,
        LocalRunner(Run.existing(run)) as runner,
    ):
        algorithm.train()
        for stage in "rollout", "train", "evaluate":
            runner.execute(Step(stage, 2))
        pin(runner.run, 1)
        assert algorithm.train()["digest"]
    review = entries(run, "review")[-1]
    assert (review["round"], review["shard"], len(review["scores"]["returns"])) == (1, None, 2)
    assert "round 1's" in entries(run, "evaluate")[0]["reason"]
