import gymnasium
import pytest
from runs import contents, entries, summary, tiny, train

from tqcflow.stages import load_policy
from tqcflow.stages.engine.runner import LocalRunner
from tqcflow.stages.promotion.decision import decide_on_score
from tqcflow.stages.promotion.standing import Judged
from tqcflow.stages.seeds import evaluation_seed
from tqcflow.stages.store.results import Results, Scores
from tqcflow.stages.store.run import Run
from tqcflow.stages.store.steps import Outcome, Step


@pytest.mark.parametrize("shards", [1, 2, 5])
def test_short_episodes_are_not_favoured(run, shards):
    config = tiny("ShortThenLong", short_seeds=[evaluation_seed(0, n) for n in (0, 1)])
    config.rollouts(num_envs=2).evaluation(episodes=4, shards=shards)
    evaluation = train(config, run)[0]["evaluation"]
    assert (evaluation["mean"], evaluation["lengths"]) == (5.5, [1, 1, 10, 10])
    assert evaluation["policies"]["default"]["returns"] == [1, 1, 10, 10]


@pytest.mark.parametrize("shards", [1, 2])
def test_scoring_a_checkpoint_twice_gives_the_same_returns(run, shards):
    train(tiny().evaluation(shards=shards), run, 2)
    before, checkpoints = summary(run), contents(run / "checkpoints")
    with LocalRunner(Run.existing(run)) as runner:
        for round in 1, 2:
            outcomes = [
                runner.execute(Step("evaluate", round, n, rerun=True)) for n in range(shards)
            ]
            assert outcomes[-1] is Outcome.REPRODUCED
    assert contents(run / "checkpoints") == checkpoints
    after = summary(run)
    assert after["promoted_round"] == before["promoted_round"]
    assert [r["evaluation"] for r in after["rounds"]] == [r["evaluation"] for r in before["rounds"]]


def test_the_score_is_what_the_loaded_policy_earns_on_seeds_that_rollout_never_uses(run):
    evaluation = train(tiny("Pendulum-v1"), run)[0]["evaluation"]
    env, policy = gymnasium.make("Pendulum-v1"), load_policy(run)
    obs, total = env.reset(seed=evaluation_seed(0, 1))[0], 0.0
    for _ in range(200):
        obs, reward, *_ = env.step(policy.act(obs))
        total += reward
    assert total == evaluation["returns"][1]
    assert max(evaluation_seed(0, n) for n in range(1000)) < 2**30
    assert entries(run, "rollout")[0]["episodes"][0]["seed"] >= 2**30


def test_the_best_round_so_far_is_promoted(run):
    results = train(tiny().training(actor_lr=0.1), run, 8)
    means = [result["evaluation"]["mean"] for result in results]
    promoted = [result["evaluation"]["promoted"] for result in results]
    assert promoted == [mean >= max(means[: n + 1]) for n, mean in enumerate(means)]
    assert False in promoted
    assert means[load_policy(run).round - 1] == max(means)


def test_the_promoted_round_plays_again_when_the_simulator_changes(run):
    first = train(tiny(), run)[0]["evaluation"]
    train(tiny(bonus=-100), run, 2)
    (review,), (_, second, _) = entries(run, "review"), entries(run, "evaluate")
    assert review["round"] == 1
    assert review["scores"]["returns"] == pytest.approx([x - 500 for x in first["returns"]])
    assert second["promoted"] == (
        sum(second["scores"]["returns"]) > sum(review["scores"]["returns"])
    )


def test_only_every_nth_round_and_the_last_are_scored(run):
    results = train(tiny().evaluation(every=2).general(rounds=3), run, 3)
    assert [bool(result["evaluation"]) for result in results] == [False, True, True]


def judge(new, old, settings):
    """Round 2 against round 1, in a run without rules."""
    new = new.model_copy(update={"scores": new.scores.model_copy(update={"round": 2})})
    return decide_on_score(new, [], Judged(1, None, "no_rules", old, None, [], None, ""), settings)


@pytest.mark.parametrize(
    ("metric", "successes", "mean", "promoted", "regressed"),
    [
        ("mean", 4, -105, False, False),
        ("mean", 4, -111, False, True),
        ("success_rate", 3, -999, True, False),
        ("success_rate", 1, 0, False, True),
        ("success_rate", 2, -999, False, False),
        ("success_rate", 2, -100, False, False),
        ("success_rate", 2, -99, True, False),
    ],
)
def test_the_verdict_against_two_successes_in_four_and_a_mean_of_minus_100(
    metric, successes, mean, promoted, regressed
):
    def scores(successes, mean):
        flags = [n < successes for n in range(4)]
        played = {"returns": [mean] * 4, "lengths": [1] * 4, "successes": flags, "policies": {}}
        return Results(scores=Scores(round=1, **played))

    verdict = judge(
        scores(successes, mean), scores(2, -100), tiny().evaluation(metric=metric).evaluate
    )
    assert (verdict.promoted, verdict.regressed) == (promoted, regressed)


@pytest.mark.parametrize(
    ("old", "new", "promoted"),
    [([0, 0], [0, 0], True), ([0, 0], [1, -1], False), ([1, -1], [0, 0], False), ([1, 1], [1, 1], False)],
)  # fmt: skip
def test_a_tie_goes_to_the_newer_round_only_if_both_always_score_zero(old, new, promoted):
    def scores(returns):
        played = {"returns": returns, "lengths": [1, 1], "successes": [None] * 2, "policies": {}}
        return Results(scores=Scores(round=1, **played))

    assert judge(scores(new), scores(old), tiny().evaluate).promoted == promoted
