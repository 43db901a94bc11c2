"""Prefect's default UI, V2, in a real browser."""

import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect
from prefect import get_client
from prefect.settings import PREFECT_API_URL, temporary_settings
from runs import TQCFLOW, flow_runs, summary, tqcflow
from servers import answers, free_port, running, wait_for

from tqcflow.flows.ui.names import run_key
from tqcflow.stages.store.files import open_store

pytestmark = pytest.mark.services


def test_a_run_is_watched_and_rerun_from_the_browser(page, bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))
    open_store(bucket).fs.mkdir("policies")
    run, port = "s3://policies/pendulum", free_port()
    pictures = Path(os.environ.get("SCREENSHOTS", tmp_path))
    tqcflow("train", "Pendulum-v1", "--run", run, "--rounds", 6)  # on the embedded server

    site = f"http://127.0.0.1:{port}"
    monkeypatch.setenv("PREFECT_API_URL", f"{site}/api")
    serve = [TQCFLOW, "schedule", "--run", run, "--more", 1, "--cron", "0 0 29 2 *"]
    with (
        running(
            [TQCFLOW, "ui", "--port", port], tmp_path / "ui", lambda: answers(f"{site}/api/health")
        ),
        running(serve, tmp_path / "serve", lambda: "Serving" in (tmp_path / "serve").read_text()),
    ):
        page.goto(site)
        page.wait_for_url(re.compile("/v2/"))
        page.goto(f"{site}/v2/runs")
        page.get_by_role("link", name="pendulum: train").click()
        page.get_by_role("tabpanel", name="Logs").wait_for()
        page.get_by_role("tab", name="Task Runs").click()
        for step in "rollout, shard 0", "train", "evaluate, shard 0":
            expect(page.get_by_role("link", name=f"pendulum: round 6 {step}")).to_be_visible()
        page.screenshot(path=pictures / "tasks.png")

        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text(re.compile("^tqcflow-pendulum-")).first.click()
        curve = page.get_by_role("img", name="Return")
        expect(curve).to_be_visible()
        assert curve.evaluate("picture => picture.naturalWidth") == 640
        verdict = f"Round {summary(run)['promoted_round']} is promoted."
        expect(page.get_by_test_id("markdown-display").get_by_text(verdict)).to_be_visible()
        page.screenshot(path=pictures / "summary.png")

        with (
            temporary_settings({PREFECT_API_URL: f"{site}/api"}),
            get_client(sync_client=True) as api,
        ):
            reruns = api.read_deployment_by_name(f"tqcflow-stage/{run_key(run)}")
            page.goto(f"{site}/v2/deployments/deployment/{reruns.id}/run")
            page.get_by_role("tab", name="int", exact=True).first.click()
            page.get_by_role("spinbutton").fill("2")
            page.get_by_role("tab", name="list", exact=True).click()
            page.get_by_role("button", name="Add item").click()
            overrides = page.get_by_role("tabpanel", name="list").get_by_role("textbox")
            overrides.fill("evaluate.episodes=3")
            page.screenshot(path=pictures / "form.png")
            page.get_by_role("button", name="Submit").click()
            page.wait_for_url(re.compile("tab=Runs"))
            (rerun,) = wait_for(lambda: flow_runs(api, deployment_id={"any_": [reruns.id]}))
            wait_for(lambda: api.read_flow_run(rerun.id).state.is_completed(), 120)
            assert api.read_flow_run(rerun.id).name.startswith("pendulum: round 2 evaluate")

        page.goto(f"{site}/v2/runs/flow-run/{rerun.id}")
        expect(page.get_by_text(re.compile("Round 2 has .* over 3 held-out"))).to_be_visible()
        page.screenshot(path=pictures / "rerun.png")
    assert len(summary(run)["rounds"][1]["evaluation"]["returns"]) == 3
