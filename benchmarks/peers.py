"""Environments for other libraries, each installed on first use from its list in requirements/."""

import subprocess
import sys
import sysconfig
from pathlib import Path

HERE = Path(__file__).parent


def peer_python(name: str = "peers") -> str:
    """It falls back on our own environment, so only what that lacks is installed."""
    folder, wanted = HERE / ".peers" / name, HERE / "requirements" / f"{name}.txt"
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        print(f"Installing {name} into {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        (packages,) = folder.glob("lib/*/site-packages")
        ours = sysconfig.get_path("purelib")
        (packages / "ours.pth").write_text(f"import site; site.addsitedir({ours!r})")
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", wanted], check=True)
        installed.write_text(wanted.read_text())
    return str(python)
