import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from runs import digests

ROOT = Path(__file__).parent.parent


def call(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_elsewhere_it_trains_in_any_folder(origin, tmp_path, prefect):
    source = tmp_path / "source"
    for name in "flows", "stages":
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, source)
    if origin == "wheel":
        call(sys.executable, "-m", "build", "--wheel", "--no-isolation", source)
        (requirement,) = (source / "dist").glob("*.whl")
    else:
        git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for arguments in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "source"]:
            call(*git, *arguments)
        requirement = f"git+{source.as_uri()}"

    # It borrows our dependencies, but not our editable install, which needs its own .pth file.
    venv = tmp_path / "venv"
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    flags = ["--no-deps", "--no-build-isolation", "--ignore-installed", "--no-index"]
    call(venv / "bin/python", "-m", "pip", "install", *flags, requirement)
    shutil.rmtree(source)
    ours = {
        str(path.relative_to(ROOT))
        for n in ("flows", "stages")
        for path in (ROOT / n).rglob("*.py")
    }
    installed = packages / "tqcflow"
    assert {str(path.relative_to(installed)) for path in installed.rglob("*.py")} == ours

    empty, crowded = tmp_path / "empty", tmp_path / "crowded"
    empty.mkdir()
    for name in "flows", "stages":
        (crowded / name).mkdir(parents=True)
        (crowded / name / "__init__.py").write_text("raise SystemExit('the wrong package')")
    for folder in empty, crowded:
        call(
            venv / "bin/tqcflow",
            "train",
            "Pendulum-v1",
            "--rounds=1",
            "--set=train.updates=9",
            cwd=folder,
        )
    (first,), (second,) = (list(folder.glob("runs/*")) for folder in (empty, crowded))
    assert digests(first) == digests(second) != [None]
