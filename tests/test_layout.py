"""Imports run downwards only."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parent.parent
LAYERS = [
    {"__main__"},
    {"algorithm", "check"},
    {"planner", "runner", "opening", "fork", "replaying"},
    {"probes"},
    {"rollout", "train", "evaluate", "importing", "report"},
    {"envs"},
    {"policy"},
    {"batches"},
    {"store"},
    {"gym_spaces"},
    {"spaces", "config"},
    {"lazy"},
    {"errors", "estimates", "machine", "seeds", "stopwatch"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


def imports(path):
    package = ".".join(["tqcflow", *path.relative_to(ROOT).parent.parts])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_stages_import_only_lower_layers_and_never_prefect():
    upwards = set()
    for path in set((ROOT / "stages").rglob("*.py")) - {ROOT / "stages/__init__.py"}:
        own = path.relative_to(ROOT).parts[1].removesuffix(".py")
        for name in imports(path):
            assert not name.startswith(("prefect", "tqcflow.flows")), path
            other = name.split(".")[2] if name.startswith("tqcflow.") else own
            if other != own and DEPTH[other] <= DEPTH[own]:
                upwards.add((path.name, other))
    assert upwards == {("builder.py", "algorithm")}  # TQCConfig.build


def test_the_updates_need_neither_pydantic_nor_gymnasium():
    script = (
        "import sys; sys.modules.update(pydantic=None, gymnasium=None, prefect=None)\n"
        "from tqcflow.stages.train import on_device, reference, sgd\n"
        "from tqcflow.stages.train.tuned import learner"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
