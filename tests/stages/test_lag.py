"""`rollout.lag: 1`: the next round is collected while this one trains."""

import threading

import pytest
from runs import command, contents, digests, entries, summary, tiny, train

from tqcflow.stages import TQCConfig
from tqcflow.stages.engine.loop import follow
from tqcflow.stages.engine.planner import Goal, Planner
from tqcflow.stages.engine.runner import LocalRunner
from tqcflow.stages.errors import InputError
from tqcflow.stages.store.run import Run
from tqcflow.stages.store.steps import Outcome, Step


def lagging():
    return tiny().rollouts(lag=1, shards=2, random_steps=0)


def history(run):
    return [(each["digest"], each["evaluation"]) for each in summary(run)["rounds"]]


def overlapped(run, rounds, first):
    """Each rollout that runs ahead ends before or after the round beside it, as `first` says."""
    with LocalRunner(Run.existing(run)) as runner:
        planner, turn = Planner(runner.run, Goal(rounds=rounds)), threading.Semaphore(0)

        def execute(steps):
            early = steps[0].round < rounds
            if early and (first, steps[0].stage) == ("rollout", "train"):
                assert turn.acquire(timeout=60)
                command("gc", run)
            [*map(runner.execute, steps)]
            if early and (first, steps[0].stage) == ("train", "evaluate"):
                turn.release()

        def execute_ahead(steps):
            assert first == "rollout" or turn.acquire(timeout=60)
            [*map(runner.execute, steps)]
            if first == "rollout":
                turn.release()

        follow(planner.next_steps, planner.steps_ahead, execute, execute_ahead, runner.interrupt)


@pytest.mark.parametrize("first", ["rollout", "train"])
def test_the_result_does_not_depend_on_what_ends_first(run, tmp_path, first):
    train(lagging(), tmp_path / "serial", 4)
    lagging().build(run).close()
    overlapped(run, 4, first)
    assert history(run) == history(tmp_path / "serial")
    order = [(each["round"], each["time"]) for each in entries(run, "train")]
    began = {each["round"]: each["time"] for each in entries(run, "rollout")}
    assert {began[n + 1] < time for n, time in order[:-1]} == {first == "rollout"}

    policies = [each["checkpoint"]["default"]["policy"]["sha256"] for each in entries(run, "train")]
    inputs = {each["round"]: each["inputs"] for each in entries(run, "rollout")}
    assert inputs == {1: [], 2: [], 3: policies[:1], 4: policies[1:2]}

    command("fork", run, "--round", 2, "--to", "fork")
    train(TQCConfig(), "fork", 2)
    assert history("fork") == history(run)
    before = contents(run)
    (run / summary(run)["rounds"][3]["samples"][0]).unlink()
    with LocalRunner(Run.existing(run)) as runner:
        assert runner.execute(Step("rollout", 4, rerun=True)) is Outcome.RESTORED
    assert contents(run) == before


def test_it_can_be_switched_on_and_off_between_rounds(run, tmp_path):
    for lag in 0, 0, 1, 0:
        train(tiny().rollouts(lag=lag), run)
    train(tiny(), tmp_path / "plain", 3)
    assert [a == b for a, b in zip(digests(run), digests(tmp_path / "plain"), strict=False)] == [True, True, False]  # fmt: skip
    with pytest.raises(InputError, match=r"rollout.lag cannot change a rerun"):
        Run.existing(run).assign(Step("rollout", 4, 0, True, {"rollout.lag": 1}))


def test_the_round_after_cloning_waits_for_it(run):
    train(lagging().general(start_from="baseline").evaluation(baseline="hooks:follow"), run, 3)
    schedule = Run.existing(run).state.order
    assert [schedule.collected_by(n) for n in (1, 2, 3, 4)] == [0, 1, 1, 2]


def test_a_flow_overlaps_and_gives_the_same(prefect, run, tmp_path):
    from tqcflow.flows import training_flow

    training_flow(lagging().training(updates=3000), run, steps=50)
    train(lagging().training(updates=3000), tmp_path / "serial", 3)
    assert history(run) == history(tmp_path / "serial")
    began = {each["round"]: each["time"] for each in entries(run, "rollout")}
    assert began[3] < entries(run, "train")[1]["time"]
