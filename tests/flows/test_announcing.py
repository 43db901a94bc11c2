"""Each promotion is announced, and the UI is told the truth, whatever stops the flow."""

import os

import pytest
from prefect.client.schemas.filters import ArtifactFilter, TaskRunFilter
from prefect.states import Cancelling, Paused
from runs import (
    TQCFLOW,
    certify,
    digests,
    events,
    flow_runs,
    logs,
    saved,
    summary_artifact,
    tiny,
    tqcflow,
    train,
)
from servers import running, wait_for

from tqcflow.flows import stage_flow, training_flow
from tqcflow.flows.server.labels import ALIVE
from tqcflow.flows.server.pulse import pulsing
from tqcflow.flows.ui.events import Announcer
from tqcflow.flows.ui.names import run_key, short_name
from tqcflow.flows.ui.outbox import send
from tqcflow.stages.engine.runner import LocalRunner
from tqcflow.stages.errors import InputError
from tqcflow.stages.store.run import Run
from tqcflow.stages.store.steps import Step


def card(prefect, flow_run):
    ours = ArtifactFilter(flow_run_id={"any_": [flow_run.id]}, type={"any_": ["progress"]})
    (found,) = prefect.read_artifacts(artifact_filter=ours)
    return found.description


def scoring(pause):
    return wait_for(lambda: list(pause.parent.glob("pause.*")), 120)


@pytest.mark.parametrize("how", ["paused", "killed"])
def test_a_promotion_is_announced_though_its_flow_stops_just_then(prefect, run, tmp_path, how):
    (pause := tmp_path / "pause").touch()
    command = [
        TQCFLOW,
        "train",
        saved(tiny("Hesitant", pause=str(pause))),
        "--run",
        run,
        "--rounds=3",
    ]
    with running(command, tmp_path / "said") as flow:
        scoring(pause)
        ours = next(
            each for each in flow_runs(prefect) if run_key(str(run)) in each.labels.get(ALIVE, "")
        )
        if how == "paused":
            prefect.set_flow_run_state(ours.id, Paused(reschedule=True), force=True)
            pause.unlink()
            flow.wait(120)
        else:
            flow.kill(), flow.wait(), pause.unlink()
            with LocalRunner(Run.existing(run)) as runner:  # as its container would have finished
                runner.execute(Step("evaluate", 1))
            training_flow(run=run, rounds=1)
            assert prefect.read_flow_run(ours.id).state.is_crashed()
    wait_for(lambda: events(prefect, run).count(("promoted", 1)) == 1)


def test_a_cancel_is_no_crash_and_its_card_says_how_far_it_came(prefect, run, tmp_path):
    (pause := tmp_path / "pause").touch()
    config, said = saved(tiny("Hesitant", pause=str(pause))), tmp_path / "said"
    command = [TQCFLOW, "schedule", config, "--run", run, "--more=3", "--cron", "0 0 29 2 *"]
    environment = os.environ | {"PREFECT_RUNNER_POLL_FREQUENCY": "2"}
    with running(command, said, lambda: "Serving" in said.read_text(), env=environment):
        deployment = prefect.read_deployment_by_name(f"tqcflow-continue/{run_key(str(run))}")
        night = prefect.create_flow_run_from_deployment(deployment.id)
        scoring(pause)
        prefect.set_flow_run_state(night.id, Cancelling(), force=True)
        wait_for(lambda: prefect.read_flow_run(night.id).state.is_cancelled(), 90)
        wait_for(lambda: card(prefect, night) == "Stopped at round 1")
    prefect.delete_deployment(deployment.id)
    assert "Crash detected" not in logs(prefect, night)


def test_the_first_pulse_comes_before_the_work_and_moves_the_servers_time(prefect, run):
    """That is how a flow on another machine is known to live."""
    training_flow(tiny(), run, rounds=1)
    before = flow_runs(prefect)[0]
    with pulsing(before.id, ALIVE, lambda: "later"):
        after = prefect.read_flow_run(before.id)
    assert after.labels[ALIVE] == "later 0"
    assert after.updated > before.updated


def test_a_confirmation_is_a_stage_in_the_ui_and_the_next_flow_announces_certify(prefect, run):
    config = tiny("scripted:Plant").evaluation(baseline="scripted:zero")
    assert training_flow(config, run, rounds=1)["standing"] == "fit"
    ours = TaskRunFilter(flow_run_id={"any_": [flow_runs(prefect)[0].id]})
    wait_for(
        lambda: (
            "run: round 1 confirm, shard 0"
            in {x.name for x in prefect.read_task_runs(task_run_filter=ours)}
        )
    )
    assert "beats the baseline by 1 (at least 1)" in summary_artifact(prefect, run)
    assert stage_flow(run, "confirm") == ["reproduced"]

    config.evaluation(baseline="scripted:bang").build(run).close()
    assert not certify(run)
    training_flow(run=run, rounds=1)
    wait_for(lambda: events(prefect, run) == [("breached", 1), ("promoted", 1)])


def test_a_change_of_standing_is_announced_and_outdates_the_older_summary(prefect, run):
    config = tiny("scripted:Plant").evaluation(baseline="scripted:zero")
    training_flow(config, run, rounds=1)
    config.evaluation(limits={"info_heat": {"of": "max", "max": 9}}).build(run).close()
    Announcer(Run.existing(run)).catch_up(last=True)
    wait_for(lambda: ("unproven", 1) in events(prefect, run))

    assert training_flow(run=run, rounds=1)["standing"] == "fit"
    wait_for(lambda: ("confirmed", 1) in events(prefect, run))
    ours = ArtifactFilter(key={"like_": run_key(str(run))}, type={"any_": ["markdown"]})
    pages = sorted(prefect.read_artifacts(artifact_filter=ours), key=lambda each: each.created)
    assert [each.data.startswith("**Outdated.**") for each in pages] == [True, False]


def test_an_event_that_the_server_missed_is_sent_by_the_next_monitor(prefect, run, monkeypatch):
    def away(*arguments, **options):
        raise ConnectionError

    with monkeypatch.context() as patched:
        patched.setattr(type(prefect), "request", away)
        send(str(run), "drifted", {"round": 3})
    assert events(prefect, run) == []
    send(str(run), None, {})
    wait_for(lambda: events(prefect, run) == [("drifted", 3)])


def test_a_rerun_adds_no_round_and_the_summary_names_it(prefect, run):
    train(tiny(), run)
    with pytest.raises(InputError, match="round 2 has not begun"):
        stage_flow(run, "rollout", 2)
    stage_flow(run, "train", overrides={"train.updates": 3})
    assert len(digests(run)) == 1
    assert card(prefect, flow_runs(prefect)[0]) == "Done at round 1"
    assert 'Round 1 train ran with {"train.updates": 3}' in summary_artifact(prefect, run)


def test_the_runs_of_seeds_have_their_folders_name():
    assert short_name("runs/trial/seed-0") == "trial-seed-0"
    assert run_key("runs/trial/seed-0").startswith("seed-0-")  # deployments are named by it


def test_a_pin_and_its_end_are_announced(prefect, run):
    training_flow(tiny(), run, rounds=2)
    tqcflow("promote", run, "--round", 1, "--reason", "tried on site")
    wait_for(lambda: ("pinned", 1) in events(prefect, run))
    tqcflow("promote", run, "--auto")
    wait_for(lambda: "unpinned" in dict(events(prefect, run)))
