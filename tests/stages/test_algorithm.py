import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from runs import contents, digests, entries, summary, tiny, train

from tqcflow.stages import TQCConfig
from tqcflow.stages.engine.planner import Goal, Planner, total_for_more
from tqcflow.stages.engine.runner import LocalRunner
from tqcflow.stages.errors import InputError
from tqcflow.stages.store.run import Run
from tqcflow.stages.store.steps import Outcome, Step


def test_a_round_is_returned_as_show_lists_it():
    with tiny().build() as algorithm:
        result = algorithm.train()
    assert Path(algorithm.run).parent == Path("runs").absolute()
    assert summary(algorithm.run)["rounds"] == [result]
    assert (result["round"], result["env_steps"], result["updates"]) == (1, 20, 10)
    assert {"critic_loss", "actor_loss", "alpha"} <= set(result["metrics"]["default"])


def test_a_run_continues_from_its_stored_config_with_safe_changes(run):
    train(tiny(), run)
    assert train(TQCConfig().rollouts(steps=40), run)[0]["env_steps"] == 40
    assert train(TQCConfig(), run)[0]["env_steps"] == 40
    assert len(entries(run, "config")) == 2


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (tiny().general(seed=1), "seed cannot change .* it is 0, not 1"),
        (tiny().policies(hidden=[8]), r"policy.hidden cannot change"),
        (tiny().training(n_critics=3), r"train.n_critics cannot change"),
        (tiny(scale=2), r"the action space of env.id cannot change"),
        (tiny("Odometer"), r"the observation space of env.id cannot change"),
    ],
)
def test_an_unsafe_change_is_refused(run, config, message):
    train(tiny(), run)
    before = contents(run)
    with pytest.raises(InputError, match=message):
        config.build(run)
    assert contents(run) == before


def follow(run, goal):
    done = []
    with LocalRunner(Run.existing(run)) as runner:
        planner = Planner(runner.run, goal)
        while steps := planner.next_steps():
            done += map(str, steps)
            for step in steps:
                runner.execute(step)
    return done


def test_an_open_round_keeps_its_config_and_only_missing_steps_run(run, tmp_path):
    config = tiny().rollouts(shards=2)
    config.build(run).close()
    with LocalRunner(Run.existing(run)) as runner:
        runner.execute(Step("rollout", 1, 1))
        assert runner.execute(Step("rollout", 1, 1)) is Outcome.ALREADY_DONE
        with pytest.raises(InputError, match="round 1 train cannot run yet"):
            runner.execute(Step("train", 1))
    assert summary(run)["rounds"][0]["digest"] is None
    TQCConfig().rollouts(shards=1).training(actor_lr=0.5).build(run).close()
    assert follow(run, Goal(rounds=1)) == [
        "round 1 rollout, shard 0",
        "round 1 train",
        "round 1 evaluate, shard 0",
    ]
    assert digests(run) == [train(config, tmp_path / "calm")[0]["digest"]]


def test_an_owed_evaluation_runs_first(run):
    tiny().build(run).close()
    with LocalRunner(Run.existing(run)) as runner:
        runner.execute(Step("rollout", 1))
        runner.execute(Step("train", 1))
    assert follow(run, Goal(rounds=2))[:2] == [
        "round 1 evaluate, shard 0",
        "round 2 rollout, shard 0",
    ]


def test_steps_are_a_total_and_the_last_round_is_scored(run):
    train(tiny().evaluation(every=100), run)
    follow(run, Goal(steps=41))
    assert [bool(own["evaluation"]) for own in summary(run)["rounds"]] == [False, False, True]
    assert follow(run, Goal(steps=60)) == follow(run, Goal(rounds=2)) == []


def test_a_deadline_stops_between_rounds(run):
    tiny().build(run).close()
    assert follow(run, Goal(rounds=5, deadline=time.monotonic())) == []
    with LocalRunner(Run.existing(run)) as runner:
        runner.execute(Step("rollout", 1))
    assert len(follow(run, Goal(rounds=5, deadline=time.monotonic()))) == 2


def test_a_retry_of_more_does_not_add_again(run):
    train(tiny(), run)
    assert total_for_more(Run.existing(run), "night 1", 2) == 3
    train(tiny(), run)
    assert total_for_more(Run.existing(run), "night 1", 2) == 3
    assert total_for_more(Run.existing(run), "night 2", 2) == 4


def test_two_writers_make_the_run_that_one_would(address, tmp_path):
    config = tiny().rollouts(shards=2).training(keep_learners="all")
    config.build(address).close()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: follow(address, Goal(rounds=6)), range(2)))
    assert digests(address) == [own["digest"] for own in train(config, tmp_path / "calm", 6)]
    assert Run.existing(address).state.entries == 2 + 6 * 4  # with the config and the code


def test_a_writer_that_is_overtaken_while_loading_adopts_the_winners_round(run, monkeypatch):
    config = tiny().training(keep_learners=2).evaluation(every=100)
    train(config, run)
    with LocalRunner(Run.existing(run)) as slow:
        slow.execute(Step("rollout", 2))
        load = slow.run.load

        def late(file):
            monkeypatch.setattr(slow.run, "load", load)
            train(config, run, 3)  # which prunes round 1's learner
            return load(file)

        monkeypatch.setattr(slow.run, "load", late)
        assert slow.execute(Step("train", 2)) is Outcome.ALREADY_DONE
