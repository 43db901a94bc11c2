import re
import threading
from base64 import b64decode
from html import escape
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from prefect.client.schemas.filters import ArtifactFilter, FlowRunFilter
from runs import digests, flow_runs, logs, summary, summary_artifact, tiny, train
from servers import wait_for

from tqcflow.flows import training_flow
from tqcflow.flows.execution.request import Extent
from tqcflow.flows.ui.events import resource_id
from tqcflow.stages import TQCConfig
from tqcflow.stages.config.durations import parse_duration
from tqcflow.stages.errors import InputError, RunnerError, SimulatorError


def test_each_stage_is_a_task_and_the_result_is_that_of_plain_python(prefect, run, tmp_path):
    config = tiny("Indiscreet", token="x").rollouts(shards=2).general(rounds=2)
    result = training_flow(config, run=run)
    assert result["run"] == str(run)
    assert digests(run) == [own["digest"] for own in train(config, tmp_path / "plain", 2)]

    ours = {"any_": [flow_runs(prefect)[0].id]}

    def completed():
        tasks = prefect.read_task_runs(flow_run_filter=FlowRunFilter(id=ours))
        return sorted(task.name for task in tasks if task.state.is_completed())

    steps = ["evaluate, shard 0", "rollout, shard 0", "rollout, shard 1", "train"]
    wait_for(lambda: completed() == [f"run: round {n} {step}" for n in (1, 2) for step in steps])

    assert flow_runs(prefect)[0].name == "run: train"
    for line in "connecting with x", "Trained default with the", "Round 2: 40 steps":
        wait_for(lambda line=line: line in logs(prefect, flow_runs(prefect)[0]))


def test_passing_through_prefect_keeps_unset_apart_from_default(prefect, run):
    config = TQCConfig().environment("Pendulum-v1").training(critic_lr=3e-4, updates=1)
    stored = training_flow(config, run, rounds=1, overrides={"evaluate.episodes": 1})["config"]
    assert (stored["train"]["actor_lr"], stored["train"]["critic_lr"]) == (5e-4, 3e-4)
    assert stored["evaluate"]["episodes"] == 1


def test_max_time_ends_with_a_scored_round(prefect, run):
    train(tiny().evaluation(every=10**6), run)  # however slow the start, there is a round
    rounds = training_flow(tiny().evaluation(every=10**6), run, rounds=10**6, max_time="5s")[
        "rounds"
    ]
    assert rounds[-1]["evaluation"]


def test_a_failing_shard_fails_the_flow(prefect, run):
    with pytest.raises(SimulatorError, match="column rewards is nan"):
        training_flow(tiny("Faulty", fault="nan reward").rollouts(shards=2), run)
    failed = flow_runs(prefect)[0]
    assert failed.state.is_failed()
    assert "tried again" not in wait_for(lambda: logs(prefect, failed))


def test_a_fault_that_passes_is_retried_and_changes_nothing(prefect, run, tmp_path):
    Path("outage").touch()
    config = tiny("Flaky", flag="outage")
    training_flow(config, run, rounds=1)
    wait_for(lambda: "tried again: episode r1-s0-e0" in logs(prefect, flow_runs(prefect)[0]))
    assert digests(run) == [train(config, tmp_path / "calm")[0]["digest"]]


@pytest.mark.parametrize("shards", [1, 2])
def test_a_stage_has_a_time_limit(prefect, run, shards):
    Path("outage").touch()
    config = tiny("Flaky", flag="outage", how="hang", once=False).rollouts(shards=shards)
    with pytest.raises(RunnerError, match=r"longer than run_on.rollout.timeout \(2 s\)"):
        training_flow(config.resources("rollout", timeout="2s", retries=0), run)


def test_the_summary_artifact_is_kept_current_and_keeps_text_as_text(prefect, tmp_path):
    run = tmp_path / "a `run` {named} <b>"
    training_flow(tiny(token="x\n```\n# <script>"), run, rounds=3)
    ours = ArtifactFilter(flow_run_id={"any_": [flow_runs(prefect)[0].id]})
    progress, page = sorted(prefect.read_artifacts(artifact_filter=ours), key=lambda a: a.type)[
        ::-1
    ]
    assert (progress.type, progress.data) == ("progress", 100)
    html = MarkdownIt("commonmark").enable("table").render(page.data)
    assert f"<code>{escape(str(run))}</code>" in html
    assert "<script>" not in html
    assert f"Round {summary(run)['promoted_round']} is promoted" in html
    assert html.count("<tr>") == 1 + 3
    for picture in re.findall(r"base64,([^)]+)", page.data):
        assert ElementTree.fromstring(b64decode(picture)).findall("{*}polyline")
    assert page.data.count("base64,") == 3


@pytest.mark.parametrize("tolerance", [0, 1000])
def test_each_decision_is_an_event(prefect, run, tolerance):
    config = tiny().training(actor_lr=0.1).evaluation(tolerance=tolerance)
    expected = []
    for own in training_flow(config, run, rounds=8)["rounds"]:
        worse = ["rejected", "regressed"] if tolerance == 0 else ["rejected"]
        kinds = ["promoted"] if own["evaluation"]["promoted"] else worse
        expected += [(own["round"], f"tqcflow.{kind}") for kind in kinds]
    assert "tqcflow.rejected" in [kind for _, kind in expected]

    def events():
        wanted = {"filter": {"resource": {"id": [resource_id(str(run))]}}}
        found = prefect.request("POST", "/events/filter", json=wanted).json()["events"]
        return sorted((event["payload"]["round"], event["event"]) for event in found)

    wait_for(lambda: events() == sorted(expected))


def test_a_wrong_value_is_explained_by_us(prefect, run):
    with pytest.raises(InputError, match=r"train.n_critics cannot be 0"):
        training_flow(tiny().training(n_critics=0), run)


@pytest.mark.parametrize(("text", "seconds"), [("6h", 21600), ("1h 30min", 5400), ("1.5D", 129600)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["6", "h", "-1h", "0s", "1,5h", "6 months"])
def test_an_unclear_duration_is_refused(text):
    with pytest.raises(InputError, match="--max-time"):
        Extent(max_time=text)


def test_the_summary_says_why_none_is_promoted_under_a_short_heading(prefect, tmp_path):
    run = tmp_path / ("long " * 30) / "run"
    training_flow(tiny().evaluation(limits={"mean": {"min": 9}}), run, rounds=1)
    page = summary_artifact(prefect, run)
    assert page.startswith("# run\n\n**No round is promoted")
    assert "is below the limit of 9" in page
    wait_for(lambda: "Round 1 was not promoted: its mean" in logs(prefect, flow_runs(prefect)[0]))


def test_there_is_progress_before_a_round_ends(prefect, run, tmp_path):
    (pause := tmp_path / "pause").touch()
    config, seen = tiny("Patient", pause=str(pause)), []

    def look():
        try:
            wait_for(lambda: list(tmp_path.glob("pause.*")))
            ours = ArtifactFilter(flow_run_id={"any_": [flow_runs(prefect)[0].id]})
            seen.extend(each.description for each in prefect.read_artifacts(artifact_filter=ours))
        finally:
            pause.unlink()

    threading.Thread(target=look).start()
    training_flow(config, run, rounds=1)
    assert seen == ["Round 1: rollout"]
