"""What the docs show is run."""

import re
import runpy
import shutil
from pathlib import Path

import pytest
from runs import digests, summary, tqcflow

from tqcflow.stages.config.conflicts import CONFLICTS

ROOT = Path(__file__).parent.parent


def test_the_config_page_is_current():
    generator = runpy.run_path(ROOT / "docs/generate_config.py")
    assert generator["render"]() == generator["PAGE"].read_text(), "run `make docs`"


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in titles], path


def test_the_python_example(prefect):
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/concepts.md").read_text(), re.S)[1], names)
    assert names["result"]["round"] == 3
    assert names["action"].shape == (1,)


def test_the_tank_is_learnt(prefect, run):
    shutil.copytree(ROOT / "examples", "examples")
    assert "warning" not in tqcflow("check", "tank.yaml", cwd="examples").stderr
    tqcflow("train", "tank.yaml", "--run", run, cwd="examples")
    assert summary(run)["rounds"][-1]["evaluation"]["mean"] > -15  # a mean error of 0.3 m


def test_the_table_of_options_is_true():
    table = (ROOT / "docs/tasks.md").read_text().partition("does not combine with |")[2]
    rows = [re.findall(r"`(.*?)`", line) for line in table.partition("\n\n")[0].splitlines()[2:]]
    refused = {frozenset((first, other)) for first, *others in rows for other in others}
    assert refused == set(map(frozenset, CONFLICTS))


@pytest.mark.services
def test_the_commands_to_rerun_and_fork(prefect):
    tqcflow(
        "train", "Pendulum-v1", "--run", "runs/nightly", "--rounds", 3, "--set", "train.updates=5"
    )
    section = (ROOT / "docs/operating.md").read_text().partition("## Rerun and fork")[2]
    for line in re.search(r"```sh\n(.*?)```", section, re.S)[1].splitlines():
        tqcflow(*line.split()[1:])
    old, new = digests("runs/nightly"), digests("runs/branch")
    assert [a == b for a, b in zip(old, new, strict=True)] == [True, False, False]
