"""What the docs show is run."""

import re
import runpy
import shutil
from pathlib import Path

import pytest
from runs import summary, tqcflow

ROOT = Path(__file__).parent.parent


def test_the_config_page_is_current():
    generator = runpy.run_path(ROOT / "docs/generate_config.py")
    assert generator["render"]() == generator["PAGE"].read_text(), "run `make docs`"


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_python_example(prefect):
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/concepts.md").read_text(), re.S)[1], names)
    assert names["result"]["round"] == 3
    assert names["action"].shape == (1,)


def test_the_tank_is_learnt(prefect, run):
    shutil.copytree(ROOT / "examples", "examples")
    assert "warning" not in tqcflow("check", "tank.yaml", cwd="examples").stderr
    tqcflow("train", "tank.yaml", "--run", run, cwd="examples")
    # A mean error of 0.3 m. The best constant inflow is off by about 1.5 m.
    assert summary(run)["rounds"][-1]["evaluation"]["mean"] > -15
