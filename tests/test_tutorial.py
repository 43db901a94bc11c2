"""The commands of the tutorial and of the page on deploying, as they are printed, and the example of a search."""

import os
import pickle
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from runs import TQCFLOW, summary, tqcflow
from servers import running, wait_for

from tqcflow.flows import calibrate_flow
from tqcflow.flows.ui.names import run_key
from tqcflow.stages.errors import TqcflowError

ROOT = Path(__file__).parent.parent
ON_THE_FOULED_PLANT = """
from reactor import Reactor, thermostat
from tqcflow.stages import load_policy

plant, policy, hottest = Reactor(0.7), load_policy("runs/plant", baseline=thermostat), 0
for seed in range(300):
    (obs, _), done = plant.reset(seed=seed), policy.reset()
    while not done:
        obs, _, _, done, info = plant.step(policy.act(obs))
        hottest = max(hottest, info["temperature"])
print(hottest)
"""


@pytest.fixture(autouse=True)
def examples(in_empty_folder):
    shutil.copytree(ROOT / "examples", ".", dirs_exist_ok=True)


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def completes(prefect, flow_run):
    wait_for(lambda: prefect.read_flow_run(flow_run.id).state.is_final(), 900)
    assert prefect.read_flow_run(flow_run.id).state.is_completed()


def events(prefect, name, about="runs/plant"):
    found = prefect.request("POST", "/events/filter", json={"filter": {"event": {"name": [name]}}})
    run = str(Path(about).absolute())
    return [each["payload"] for each in found.json()["events"] if each["payload"]["run"] == run]


def follow(page, stack, statuses):
    """It returns two values that the page's Python made. What serves goes on until the end."""
    names = {}

    def serve(command, log, words):
        environment = os.environ | {"PREFECT_RUNNER_POLL_FREQUENCY": "2"}
        stack.enter_context(
            running(command, log, lambda: words in log.read_text(), env=environment)
        )

    for language, block in blocks(page):
        if language == "yaml":
            Path("plant.yaml" if page == "tutorial.md" else "fit.yaml").write_text(block)
        elif ".serve(" in block:
            Path("watch.py").write_text(block)
            serve([sys.executable, "watch.py"], Path("watching"), "being served")
        elif language == "python":
            saved = f"{block}\nimport pickle; pickle.dump([globals().get(x) for x in ('coolant', 'trusted')], open('names', 'wb'))"
            subprocess.run([sys.executable, "-c", saved], check=True)
            names = pickle.loads(Path("names").read_bytes())
        elif block.startswith("arm-"):
            subprocess.run(["sh", "-ec", block], stdin=subprocess.DEVNULL, check=True)
        else:
            for program, *command in (shlex.split(x, comments=True) for x in block.splitlines()):
                if program != "tqcflow":
                    subprocess.run([Path(sys.executable).with_name(program), *command], check=True)
                elif command[0] == "schedule":
                    serve([TQCFLOW, *command], Path("served"), "Serving")
                else:
                    tqcflow(*command, status=statuses.get(command[0], 0))
    return names


@pytest.mark.services
@pytest.mark.timeout(1800)
def test_the_tutorial_and_deploying(prefect):
    with ExitStack() as stack:
        coolant, trusted = follow("tutorial.md", stack, {})
        assert summary("runs/plant")["standing"] == "fit"
        assert (285 <= coolant[0] < 299, trusted) == (True, False)
        assert "Across the drawn arguments" in Path("plant.html").read_text()

        follow("deploying.md", stack, {"monitor": 1})
        (drifted,) = wait_for(lambda: events(prefect, "tqcflow.drifted"))
        assert f"{drifted['shifted'][0]}: mean, shifted" in Path("monitor.html").read_text()

        key = run_key(str(Path("runs/plant").absolute()))
        names = f"tqcflow-continue/{key}", "follow-the-plant/plant"
        training, watching = map(prefect.read_deployment_by_name, names)
        stack.callback(lambda: [prefect.delete_deployment(x.id) for x in (training, watching)])
        completes(prefect, prefect.create_flow_run_from_deployment(watching.id))
        (calibrated,) = wait_for(lambda: events(prefect, "tqcflow.calibrated", "fit.yaml"))
        assert calibrated["arguments"]["heat_transfer"]["value"] == pytest.approx(0.7, abs=0.03)
        shown = summary("runs/plant")
        assert (shown["standing"], len(shown["rounds"])) == ("fit", 40)
        hottest = subprocess.check_output([sys.executable, "-c", ON_THE_FOULED_PLANT], text=True)
        assert float(hottest) <= 332

        served, cases = shown["promoted_round"], Path("cases.csv").read_bytes()
        Path("fit.yaml").write_text(Path("fit.yaml").read_text().replace("0.4", "1.5", 1))
        with pytest.raises(TqcflowError, match="cannot follow the log"):
            calibrate_flow("fit.yaml", ["plant.csv"], column=["obs=left,temperature"])
        wait_for(lambda: events(prefect, "tqcflow.calibration_failed", "fit.yaml"))
        assert (summary("runs/plant")["promoted_round"], Path("cases.csv").read_bytes()) == (
            served,
            cases,
        )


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
