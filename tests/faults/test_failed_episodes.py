"""Skipping the episodes that a simulator fails in, and replaying them."""

import shlex

import pytest
from runs import command, contents, entries, rows, tiny, train

from tqcflow.stages.engine.runner import LocalRunner
from tqcflow.stages.errors import SimulatorError
from tqcflow.stages.seeds import evaluation_seed, generator, rollout_seed
from tqcflow.stages.store.run import Run
from tqcflow.stages.store.steps import Outcome, Step


def seed_of(slot, episode):
    return rollout_seed(generator(0, "rollout", 1, slot, episode))


@pytest.mark.parametrize("fault", ["nan reward", "segfault", "hang"])
def test_a_tolerated_failure_is_counted_and_another_episode_is_played(run, fault):
    config = tiny("Unlucky", fault=fault, seeds=[seed_of(1, 0)]).rollouts(num_envs=2, steps=40)
    config.environment(max_failed_episodes=1, step_timeout=5 if fault == "hang" else None)
    (result,) = train(config, run)
    assert (result["failed_episodes"], result["env_steps"]) == (1, 40)
    (failed,) = entries(run, "rollout")[0]["failed_episodes"]
    assert (failed["id"], failed["seed"], failed["cause"][:7]) == (
        "r1-s1-e0",
        seed_of(1, 0),
        "step 7:",
    )
    assert list(dict.fromkeys(rows(run)["eps_id"])) == [
        "r1-s0-e0",
        "r1-s0-e1",
        "r1-s1-e1",
        "r1-s1-e2",
    ]


def test_a_rerun_skips_an_episode_that_would_now_pass(run, tmp_path):
    (flag := tmp_path / "outage").touch()
    train(tiny("Flaky", flag=str(flag)).environment(max_failed_episodes=1), run)
    assert "r1-s0-e0" not in rows(run)["eps_id"]
    with LocalRunner(Run.existing(run)) as runner:
        assert runner.execute(Step("rollout", 1, rerun=True)) is Outcome.REPRODUCED


@pytest.mark.parametrize(
    ("seeds", "scenarios", "episode"),
    [
        ([seed_of(0, 0), seed_of(0, 2)], {}, "r1-s0-e2"),
        ([], {"it's bad": {"seeds": [evaluation_seed(0, n) for n in (0, 1)]}}, "evaluation-1"),
    ],
)
def test_one_too_many_stops_the_stage_and_its_command_replays_it(run, seeds, scenarios, episode):
    config = tiny("Unlucky", fault="raise", seeds=seeds).environment(max_failed_episodes=1)
    with pytest.raises(
        SimulatorError, match=r"(?s)valve is shut.*max_failed_episodes \(1\)"
    ) as error:
        train(config.evaluation(scenarios=scenarios), run)
    cause, _, advice = str(error.value).partition("\nReplay it: ")
    assert cause.startswith(f"episode {episode}, seed ")
    assert not entries(run, "evaluate" if scenarios else "rollout")

    before = contents(run)
    for flags in [], ["--in-process"]:
        with pytest.raises(SimulatorError) as again:
            command(*shlex.split(advice.splitlines()[0])[1:], *flags)
        assert str(again.value) == cause
    assert contents(run) == before


def test_a_replay_takes_the_very_same_actions(run, capsys):
    train(tiny().rollouts(num_envs=2, shards=2, steps=40), run, 2)
    episode = max(
        (e for r in entries(run, "rollout") for e in r["episodes"]), key=lambda e: e["id"]
    )
    assert episode["id"] == "r2-s3-e1"
    command("replay", run, episode["id"])
    assert f"5 steps, return {episode['reward']:.9g}." in capsys.readouterr().out


def test_a_policy_is_not_promoted_for_breaking_the_simulator_more_often(run, tmp_path):
    config = tiny("Flaky", flag=str(flag := tmp_path / "outage")).environment(max_failed_episodes=1)
    with config.build(run) as algorithm, LocalRunner(Run.existing(run)) as runner:
        algorithm.train()
        runner.execute(Step("rollout", 2)), runner.execute(Step("train", 2))
        flag.touch()
        runner.execute(Step("evaluate", 2))
    second = entries(run, "evaluate")[1]
    assert (second["promoted"], len(second["scores"]["returns"])) == (False, 1)
    assert second["reason"] == "the simulator failed in 1 of its episodes, and 0 of round 1's"
