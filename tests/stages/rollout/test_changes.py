"""A simulator that changes between rounds, or differs between machines."""

from pathlib import Path

import pytest
from runs import contents, digests, entries, rows, tiny, train

from tqcflow.stages.engine.runner import LocalRunner
from tqcflow.stages.errors import InputError
from tqcflow.stages.policy.loading import find_policy
from tqcflow.stages.store.run import Run
from tqcflow.stages.store.steps import Step
from tqcflow.stages.train.replay import Replay


def tariff(**settings):
    Path("price.txt").write_text("1")
    return tiny("Tariff").environment(files=["price.txt"], **settings)


def replay_rewards(run):
    opened = Run.existing(run)
    replay = Replay("default", find_policy(opened, 1, None).file, opened.config().train)
    replay.update(opened, opened.state.last_trained, {})
    return replay.rows()["n_step_return"].tolist()


@pytest.mark.parametrize(("on_change", "old_rows"), [("keep_replay", 20), ("drop_replay", 0)])
def test_a_changed_file_reaches_warm_workers_the_replay_and_the_score(
    run, tmp_path, on_change, old_rows
):
    with tariff(on_change=on_change).build(run) as algorithm:
        algorithm.train()
        Path("price.txt").write_text("5")
        algorithm.train(), algorithm.train()
    assert set(rows(run, 2)["rewards"]) == {5}
    assert replay_rewards(run) == [1] * old_rows + [5] * 40
    assert [(e["round"], e["scores"]["returns"]) for e in entries(run, "review")] == [(1, [10, 10])]

    cold = tmp_path / "cold"
    train(config := tariff(on_change=on_change), cold)
    Path("price.txt").write_text("5")
    train(config, cold), train(config, cold)
    assert digests(cold) == digests(run)


def test_a_change_can_stop_the_run(run):
    train(tariff(on_change="fail", version="a"), run)
    with pytest.raises(InputError, match=r"changed since round 1, and env.on_change is fail"):
        train(tariff(version="b"), run)
    assert len(entries(run, "rollout")) == 1
    train(tariff(on_change="drop_replay"), run)
    assert len(replay_rewards(run)) == 20


def test_shards_that_disagree_fail_until_the_round_is_rerun(run):
    tariff().rollouts(shards=2).build(run).close()
    with LocalRunner(Run.existing(run)) as runner:
        runner.execute(Step("rollout", 1, 0))
        Path("price.txt").write_text("5")
        before = contents(run)
        with pytest.raises(InputError, match=r"disagree on the contents of env.files.*rerun"):
            runner.execute(Step("rollout", 1, 1))
        assert contents(run) == before
        for shard in 0, 1:
            runner.execute(Step("rollout", 1, shard, rerun=True))
    assert rows(run)["rewards"].tolist() == [5] * 20


def test_a_missing_file_is_refused_at_once(run):
    with pytest.raises(InputError, match=r"env.files: cannot read gone.csv"):
        train(tiny().environment(files=["gone.csv"]), run)
    assert not run.exists()
