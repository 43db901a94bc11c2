"""New and stored runs give the tensors, and stored runs the very files, of the first release."""

import json
import runpy
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

HERE = Path(__file__).parent
RECORDER = runpy.run_path(HERE / "digests.py")
FIRST_RELEASE = "f437a48"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """As recorded. On another kind of CPU or other libraries, the release itself is run here."""
    if recorded := json.loads((HERE / "digests.json").read_text()).get(RECORDER["arithmetic"]()):
        return recorded
    folder = tmp_path_factory.mktemp("first-release")
    (folder / "tqcflow").mkdir()
    git = ["git", "-C", HERE.parent.parent, "archive", FIRST_RELEASE, "flows", "stages"]
    subprocess.run(["tar", "-x"], cwd=folder / "tqcflow", input=subprocess.check_output(git))
    # It borrows our dependencies, but not our editable install, which needs its own .pth file.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    (packages,) = folder.glob("venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(f"{folder}\n{sysconfig.get_path('purelib')}")
    command = [folder / "venv/bin/python", "-P", HERE / "digests.py"]
    return json.loads(subprocess.check_output(command, cwd=folder)).popitem()[1]


@pytest.mark.parametrize("name", RECORDER["NEW"])
def test_a_new_run(name, released):
    assert RECORDER["new_run"](name) == released[name]


@pytest.mark.parametrize("name", RECORDER["STORED"])
def test_a_stored_run_trains_on(name, released):
    assert RECORDER["stored_run"](name) == released[name]
