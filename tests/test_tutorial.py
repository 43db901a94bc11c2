"""The tutorial's commands as they are printed, and the example of a search."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from runs import TQCFLOW, summary, tqcflow
from servers import running, wait_for

from tqcflow.flows.ui.names import run_key

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def examples(in_empty_folder):
    shutil.copytree(ROOT / "examples", ".", dirs_exist_ok=True)


def one_night(command, prefect):
    log = Path("served")
    with running([TQCFLOW, *command], log, lambda: "Serving" in log.read_text()):
        deployment = prefect.read_deployment_by_name(
            f"tqcflow-continue/{run_key(str(Path('runs/plant').absolute()))}"
        )
        started = prefect.create_flow_run_from_deployment(deployment.id)
        wait_for(lambda: prefect.read_flow_run(started.id).state.is_final(), 200)
        assert prefect.read_flow_run(started.id).state.is_completed()


def events(prefect, name):
    found = prefect.request("POST", "/events/filter", json={"filter": {"event": {"name": [name]}}})
    return [
        each["payload"]
        for each in found.json()["events"]
        if each["payload"]["run"].endswith("runs/plant")
    ]


@pytest.mark.services
def test_the_tutorial(prefect):
    names = {}
    for language, block in re.findall(
        r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S
    ):
        if language == "yaml":
            Path("plant.yaml").write_text(block)
        elif language == "python":
            exec(block, names)
        for _, *command in map(shlex.split, block.splitlines() if language == "sh" else ()):
            one_night(command, prefect) if command[0] == "schedule" else tqcflow(*command)

    shown = summary("runs/plant")
    assert (len(shown["rounds"]), shown["promoted_round"], shown["imports"][0]["rows"]) == (
        8,
        6,
        96,
    )
    assert any(own["evaluation"]["promoted"] for own in shown["rounds"][:6])
    assert names["inflow"][0, 0] > 0.9 > 0.1 > names["inflow"][1, 0]
    assert "scenario worn" in Path("plant.html").read_text()
    (pinned,) = wait_for(lambda: events(prefect, "tqcflow.pinned"))
    assert (pinned["round"], pinned["reason"]) == (6, "the one that was tried on site")
    wait_for(lambda: events(prefect, "tqcflow.unpinned"))


@pytest.mark.learning
def test_the_search_names_its_best_run():
    said = subprocess.check_output(
        [sys.executable, "search.py", "--trials=2", "--rounds=1"], text=True
    )
    means = {
        str(run): summary(run)["rounds"][0]["evaluation"]["mean"]
        for run in Path().absolute().glob("runs/*/*")
    }
    assert len(set(means.values())) == 2
    assert said.split()[-1] == max(means, key=means.get)
