import subprocess
import sys

import pytest
from runs import contents, digests, entries, flow_runs, summary, tiny, tqcflow, train

from tqcflow.flows import stage_flow
from tqcflow.stages import TQCConfig, load_policy
from tqcflow.stages.errors import DamagedRunError, DivergedError, InputError
from tqcflow.stages.maintenance.fork import fork
from tqcflow.stages.store.run import Run

pytestmark = pytest.mark.usefixtures("prefect")


@pytest.mark.parametrize("round", [1, 2, 3])
def test_a_rerun_restores_lost_and_damaged_files_byte_for_byte(address, round):
    own = train(tiny().rollouts(shards=2), address, 3)[round - 1]
    store, log = Run.existing(address).store, Run.existing(address).state.entries
    sample, (policy, learner) = own["samples"][1], own["checkpoint"]["default"].values()
    before = {path: store.read(path) for path in (sample, policy, learner)}
    store.delete(sample)
    store.delete(learner)
    store.write(policy, b"rot")
    with pytest.raises(DamagedRunError, match=f"tqcflow rerun .* rollout --round {round}"):
        stage_flow(address, "train", round, overrides={"run_on.train.retries": 0})
    assert stage_flow(address, "rollout", round) == ["reproduced", "restored"]
    assert stage_flow(address, "train", round) == ["restored"]
    assert {path: store.read(path) for path in before} == before
    assert Run.existing(address).state.entries == log


def test_a_changed_rerun_of_an_old_round_leaves_history_alone_and_a_fork_takes_it(run, tmp_path):
    train(tiny(), run, 3)
    before, forked = contents(run), tmp_path / "forked"
    change = ["train", "--round", 2, "--set", "train.actor_lr=0.01"]
    assert "fork the run at round 2" in tqcflow("rerun", run, *change).stderr
    assert contents(run) == before

    tqcflow("fork", run, "--round", 2, "--to", forked)
    assert summary(forked)["rounds"] == summary(run)["rounds"][:2]
    assert "supersedes the stored one" in tqcflow("rerun", forked, *change).stderr
    train(TQCConfig(), forked)

    direct = tmp_path / "direct"
    for rate in 5e-4, 0.01, 5e-4:
        train(tiny().training(actor_lr=rate), direct)
    assert digests(forked) == digests(direct) != digests(run)
    assert summary(forked)["promoted_round"] == summary(direct)["promoted_round"]
    assert contents(run) == before


@pytest.mark.parametrize("shards", [(1, 3), (3, 2), (2, 2)])
def test_a_changed_rollout_in_the_newest_round_redoes_its_later_stages(run, tmp_path, shards):
    config = tiny().rollouts(shards=shards[0])
    with config.build(run) as warm:
        warm.train()
        warm.train()
        stage_flow(run, "rollout", overrides={"rollout.shards": shards[1], "rollout.steps": 60})
        assert summary(run)["rounds"][1]["evaluation"]
        warm.train()  # its replay still holds the superseded rows

    direct = tmp_path / "direct"
    for count, steps in (shards[0], 20), (shards[1], 60), (shards[0], 20):
        train(tiny().rollouts(shards=count, steps=steps), direct)
    assert digests(run) == digests(direct)
    assert summary(run)["promoted_round"] == summary(direct)["promoted_round"]


def test_superseding_the_promoted_round_hands_promotion_back(run):
    config = tiny().policies(normalize_obs=False).evaluation(episodes=10)
    train(config.training(actor_lr=1e-30, initial_alpha=0.01, gamma=0).rollouts(steps=200), run)
    train(config.training(actor_lr=3e-3, critic_lr=3e-3, updates=1000), run)  # only now it learns
    assert load_policy(run).round == 2
    stage_flow(run, "train", shard=0, overrides={"train.actor_lr": 1})  # and nothing after it
    assert (load_policy(run).round, summary(run)["rounds"][1]["evaluation"]) == (1, None)
    stage_flow(run, "evaluate")
    first, second = (own["evaluation"] for own in summary(run)["rounds"])
    assert f"round 1's {first['mean']:.6g}" in second["reason"]
    assert load_policy(run).round == (2 if second["mean"] > first["mean"] else 1)


def test_an_old_round_can_be_scored_again_but_decides_nothing(run):
    train(tiny(), run, 2)
    promoted = load_policy(run).round
    overrides = {"env.kwargs.bonus": 100, "evaluate.episodes": 3, "evaluate.shards": 2}
    assert "superseded" in stage_flow(run, "evaluate", 1, overrides=overrides)
    evaluation = summary(run)["rounds"][0]["evaluation"]
    assert len(evaluation["returns"]) == 3
    assert evaluation["mean"] > 400
    assert load_policy(run).round == promoted
    assert summary(run)["config"]["env"]["kwargs"] == {}


def test_what_needs_a_pruned_learner_is_refused(run, tmp_path):
    train(tiny().training(keep_learners=2).evaluation(every=100), run, 4)
    with pytest.raises(InputError, match=r"train.keep_learners"):
        stage_flow(run, "train", 3)
    with pytest.raises(InputError, match=r"train.keep_learners"):
        fork(Run.existing(run), 2, tmp_path / "forked")
    before = contents(run)
    assert stage_flow(run, "train", 1) == ["reproduced"]  # and its pruned learner stays away
    assert contents(run) == before
    forked = fork(Run.existing(run), 3, tmp_path / "forked")
    assert forked.state.learners == [3]
    assert train(TQCConfig(), forked.url)[0]["digest"] == digests(run)[3]


def test_a_fork_finishes_when_repeated_and_never_lands_on_another_run(run, tmp_path):
    train(tiny(), run, 2)
    train(tiny(), tmp_path / "other")
    for taken in run, tmp_path / "other":
        before = contents(taken)
        with pytest.raises(InputError, match="already holds a run"):
            fork(Run.existing(run), 2, taken)
        assert contents(taken) == before
    forked = tmp_path / "forked"
    fork(Run.existing(run), 2, forked)
    for entry in sorted(forked.glob("log/*"))[3:]:
        entry.unlink()
    fork(Run.existing(run), 2, forked)
    assert summary(forked) == summary(run)
    assert entries(forked, "fork")[0]["source"] == str(run)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rerun", "run", "train", "--round", 5], "round 5 has not begun"),
        (["rerun", "run", "train", "--set", "rollout.steps=1"], "cannot change a rerun of train"),
        (["rerun", "run", "train", "--set", "train.n_critics=3"], "train.n_critics cannot change"),
        (["rerun", "run", "learn"], "learn"),
        (["fork", "run", "--round", 2, "--to", "x"], "no trained round 2"),
    ],
)
def test_a_wrong_request_changes_nothing(run, tmp_path, arguments, message):
    train(tiny(), run)
    before = contents(tmp_path)
    assert message in tqcflow(*arguments, status=2).stderr
    assert contents(tmp_path) == before


def test_a_stage_runs_from_its_own_command_line(run, tmp_path):
    tiny().build(run).close()

    def stage(*arguments):
        command = [sys.executable, "-m", "tqcflow.stages", *arguments, "--run", run, "--round", "1"]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.returncode, done.stderr.splitlines()[-1]

    assert stage("train")[0] == 2
    assert stage("rollout", "--shard", "0") == (0, "Round 1 rollout, shard 0 is committed.")
    assert stage("train") == (0, "Round 1 train is committed.")
    assert stage("train", "--rerun") == (0, "Round 1 train reproduced the stored result.")
    assert digests(run) == [train(tiny(), tmp_path / "plain")[0]["digest"]]


def test_a_round_that_diverges_is_got_past_by_the_rerun_that_the_messages_name(run, caplog):
    train(tiny(), run)
    with pytest.raises(DivergedError, match=f"tqcflow rerun {run} train --round 2 --set"):
        train(tiny().training(target_entropy=1e38), run)
    tiny().training(target_entropy="auto").build(run).close()
    assert "round 2 has begun, and keeps its own config" in caplog.text
    assert stage_flow(run, "train", overrides={"train.target_entropy": "auto"}) == ["committed"]
    assert summary(run)["rounds"][1]["evaluation"]


def test_a_refused_and_a_discarded_rerun_say_so_in_the_ui(prefect, run):
    train(tiny(), run, 2)
    with pytest.raises(InputError, match="cannot change a rerun of train") as error:
        stage_flow(run, "train", overrides={"rollout.steps": 1})
    assert ("--set" in str(error.value), flow_runs(prefect)[0].name) == (False, "run: train")
    assert stage_flow(run, "train", 1, overrides={"train.updates": 3}) == ["differs"]
    assert flow_runs(prefect)[0].state.name == "Discarded"


def test_overrides_as_texts_reach_the_stage_that_they_are_for(run):
    train(tiny(), run)
    stage_flow(run, "rollout", overrides=["rollout.steps=30", "", "train.updates = 3"])
    (first,) = summary(run)["rounds"]
    assert (first["env_steps"], first["updates"], bool(first["evaluation"])) == (30, 3, True)
