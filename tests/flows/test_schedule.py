import os
import shutil
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import simulators
from prefect.blocks.notifications import CustomWebhookNotificationBlock
from prefect.blocks.webhook import Webhook
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.filters import ArtifactFilter
from prefect.flow_engine import run_flow
from prefect.states import AwaitingRetry, Late, Running
from runs import TQCFLOW, digests, flow_runs, logs, saved, summary, tiny, tqcflow
from servers import running, wait_for
from webhook import alerts

from tqcflow.flows import training_flow
from tqcflow.flows.execution.request import Extent
from tqcflow.flows.scheduled import scheduled_flow
from tqcflow.flows.schedules import overlap
from tqcflow.flows.schedules.alerts import create_alerts, find_block
from tqcflow.flows.schedules.scheduling import schedule
from tqcflow.flows.server import pulse
from tqcflow.flows.ui.names import run_key
from tqcflow.stages.errors import InputError

NEVER = "0 0 29 2 *"


@pytest.fixture
def deploy(prefect, run):
    """Schedules the run in a pool that has no worker, and returns the deployment."""
    pool = prefect.create_work_pool(WorkPoolCreate(name=uuid.uuid4().hex, type="process")).name

    def deploy(config=None, notify=None, max_time=None, cron=NEVER):
        extent = Extent(more=2, max_time=max_time)
        schedule(
            saved(config or tiny()), str(run), {}, "local", extent, cron, "Asia/Tokyo", pool, notify
        )
        return prefect.read_deployment_by_name(f"tqcflow-continue/{run_key(str(run))}")

    yield deploy
    prefect.delete_work_pool(pool)


def start(prefect, deployment, state=None):
    return prefect.create_flow_run_from_deployment(deployment.id, state=state)


def execute(prefect, flow_run):
    """Do what a worker would."""
    run_flow(scheduled_flow, flow_run, flow_run.parameters, return_type="state")
    return prefect.read_flow_run(flow_run.id).state


def missed_nights(prefect, deployment, days):
    """The runs that the scheduler made for the last days, oldest first."""
    now = datetime.now(UTC)
    window = {"start_time": (now - timedelta(days)).isoformat(), "end_time": now.isoformat()}
    prefect.request(
        "POST", "/deployments/{id}/schedule", path_params={"id": deployment.id}, json=window
    )
    found = flow_runs(
        prefect, deployment_id={"any_": [deployment.id]}, expected_start_time={"before_": now}
    )
    assert len(found) == days
    return sorted(found, key=lambda each: each.expected_start_time)


def nightly(hours_ago):
    then = datetime.now(UTC) + timedelta(hours=9 - hours_ago)
    return f"{then.minute} {then.hour} * * *"


def test_scheduling_again_replaces_the_schedule_and_stores_no_whole_config(prefect, deploy, run):
    deploy(cron="0 1 1 1 *")
    deployment = deploy()
    assert [(s.schedule.cron, s.schedule.timezone) for s in deployment.schedules] == [
        (NEVER, "Asia/Tokyo")
    ]
    assert deployment.parameters == {
        "run": str(run),
        "more": 2,
        "max_time": None,
        "runner": "local",
    }
    assert summary(run)["rounds"] == []


def test_missed_runs_do_not_pile_up(prefect, deploy, run):
    nights = missed_nights(prefect, deploy(cron=nightly(hours_ago=1)), 3)
    assert [execute(prefect, night).name for night in nights] == ["Skipped", "Skipped", "Completed"]
    assert len(digests(run)) == 2
    wait_for(lambda: "Skipped" in logs(prefect, nights[0]))
    assert "Traceback" not in logs(prefect, nights[0])


def test_an_eviction_does_not_restart_the_clock_but_a_retry_by_hand_does(prefect, deploy, run):
    (night,) = missed_nights(prefect, deploy(cron=nightly(hours_ago=7), max_time="6h"), 1)
    for state in Running(), AwaitingRetry():
        prefect.set_flow_run_state(night.id, state, force=True)
    assert execute(prefect, prefect.read_flow_run(night.id)).is_completed()
    assert digests(run) == []
    prefect.set_flow_run_state(night.id, AwaitingRetry(), force=True)
    assert execute(prefect, prefect.read_flow_run(night.id)).is_completed()
    assert len(digests(run)) == 2
    cards = prefect.read_artifacts(artifact_filter=ArtifactFilter(flow_run_id={"any_": [night.id]}))
    assert sorted(each.type for each in cards) == ["markdown", "progress"]


def test_a_typed_name_stays_and_an_empty_time_is_none(prefect, deploy, run):
    deployment, empty = deploy(), {"max_time": ""}
    for name, kept in ("after the repair", True), ("retry-2", True), (None, False):
        night = prefect.create_flow_run_from_deployment(deployment.id, name=name, parameters=empty)
        assert execute(prefect, night).is_completed()
        assert prefect.read_flow_run(night.id).name.startswith(name if kept else "run: ")


def test_a_webhook_that_would_say_nothing_is_refused(prefect):
    CustomWebhookNotificationBlock(name="mute", url="http://127.0.0.1:9").save(
        "mute", overwrite=True
    )
    Webhook(url="http://127.0.0.1:9").save("plain", overwrite=True)
    with pytest.raises(InputError, match=r"would send empty alerts.*\{\{body\}\}"):
        find_block("custom-webhook/mute")
    with pytest.raises(InputError, match="make a block of the type Custom Webhook"):
        find_block("webhook/plain")


def test_a_late_run_stays_inside_its_night(prefect, deploy, run):
    (night,) = missed_nights(prefect, deploy(cron=nightly(hours_ago=7), max_time="6h"), 1)
    assert execute(prefect, night).is_completed()
    assert digests(run) == []


def test_runs_never_overlap_and_a_dead_one_does_not_block(prefect, deploy, run, monkeypatch):
    monkeypatch.setattr(pulse, "BEAT", 0.2)
    monkeypatch.setattr(pulse, "SILENCE", 3)
    deployment = deploy()
    first = start(prefect, deployment, Running())
    with overlap.exclusive(first) as reason:
        assert reason is None
        state = execute(prefect, start(prefect, deployment))
    assert (state.name, digests(run)) == ("Skipped", [])
    assert str(first.id) in state.message

    # Still Running for Prefect, but silent, as after a SIGKILL of the flow and its worker.
    assert execute(prefect, start(prefect, deployment)).is_completed()
    assert prefect.read_flow_run(first.id).state.is_crashed()
    assert len(digests(run)) == 2


def test_a_regression_a_failure_and_a_missed_night_each_alert(prefect, deploy, run):
    with alerts() as (block, received):
        config = tiny("Flaky", flag="outage", once=False).training(actor_lr=0.1)
        deployment = deploy(config.evaluation(tolerance=0).resources("rollout", retries=0), block)
        create_alerts(str(run), deployment.id, find_block(block), timedelta(seconds=10))
        start(prefect, deployment, Late())
        picked_up = start(prefect, deployment, Late())
        assert execute(prefect, picked_up).is_completed()
        rounds = training_flow(run=run, rounds=8)["rounds"]
        Path("outage").touch()
        assert execute(prefect, start(prefect, deployment)).is_failed()

        def of(kind):
            return [text for text in received if text.splitlines()[0].endswith(kind)]

        worse = [own["round"] for own in rounds if own["evaluation"]["regressed"]]
        wait_for(lambda: of("missed") and of("failed") and len(of("regressed")) == len(worse))
    assert any(f"Round {worse[0]} of {run}: its mean of" in text for text in of("regressed"))
    assert "the licence server is away" in of("failed")[0]
    assert len(of("missed")) == len(of("failed")) == 1
    assert str(run) in of("missed")[0]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--cron", "at two"], "--cron 'at two' is not valid"),
        (["--cron", NEVER, "--timezone", "Paris"], "--timezone Paris is unknown"),
        (["--cron", NEVER, "--work-pool", "gpus"], "unknown work pool gpus"),
        (["--cron", NEVER, "--notify", "slack-webhook/nobody"], "slack-webhook/nobody is no block"),
    ],
)
def test_a_wrong_schedule_writes_nothing(prefect, run, flags, message):
    assert (
        message
        in tqcflow("schedule", "Pendulum-v1", "--run", run, "--more", 1, *flags, status=2).stderr
    )
    assert not run.exists()


def test_a_schedule_needs_a_server_that_stays(run):
    done = tqcflow("schedule", "Pendulum-v1", "--run", run, "--more", 1, "--cron", NEVER, status=2)
    assert "tqcflow ui" in done.stderr


@pytest.mark.services
def test_the_command_serves_its_own_schedule(prefect, run, tmp_path):
    shutil.copy(simulators.__file__, "pendulum_rig.py")  # found through the working directory alone
    Path("pendulum.py").write_text("raise SystemExit('it shadows a library of Prefect')")
    command = [TQCFLOW, "schedule", saved(tiny("pendulum_rig:Target")), "--run", run, "--more", 2]
    environment = os.environ | {"PREFECT_RUNNER_POLL_FREQUENCY": "2"}
    with running([*command, "--cron", "* * * * * */20"], tmp_path / "log", env=environment):
        wait_for(lambda: run.exists() and len([*run.glob("checkpoints/*policy*")]) >= 4, 180)
    deployment = prefect.read_deployment_by_name(f"tqcflow-continue/{run_key(str(run))}")
    assert not deployment.paused
    assert deployment.schedules[0].active
    prefect.delete_deployment(deployment.id)


def test_scheduling_again_resumes_a_pause_and_mentions_the_alerts(prefect, deploy, logged, caplog):
    with alerts() as (block, _):
        paused = deploy(notify=block)
    prefect.update_deployment_schedule(paused.id, paused.schedules[0].id, active=False)
    prefect.request("POST", f"/deployments/{paused.id}/pause_deployment")
    again = deploy()
    assert (again.paused, again.schedules[0].active) == (False, True)
    assert "The alerts of an earlier --notify stay on" in caplog.text


def test_a_breach_alerts(prefect, deploy, run):
    with alerts() as (block, received):
        deployment = deploy(notify=block)
        execute(prefect, start(prefect, deployment))
        stricter = {"overrides": ["evaluate.limits.mean={min: 9}"]}
        night = prefect.create_flow_run_from_deployment(deployment.id, parameters=stricter)
        assert execute(prefect, night).is_completed()
        (alert,) = wait_for(lambda: [text for text in received if "breached" in text])
    assert f"of {run} is promoted, but in breach: its mean of" in alert
