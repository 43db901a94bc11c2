"""Imports run downwards only, and never in a circle."""

import ast
import re
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parent.parent
LAYERS = [
    {"calibration"},
    {"__main__", "monitoring"},
    {"api", "diagnostics"},
    {"engine", "maintenance"},
    {"rollout", "train", "evaluate", "importing", "warm_start", "report"},
    {"envs", "learner"},
    {"policy", "workers", "plan"},
    {"model", "batches"},
    {"promotion"},
    {"store"},
    {"spaces", "config"},
    {"lazy", "user_code"},
    {"notebook_code"},
    {"errors", "seeds", "source_files"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}
MODULES = {
    ".".join(["tqcflow", *path.relative_to(ROOT).with_suffix("").parts]).removesuffix(
        ".__init__"
    ): path
    for folder in ("flows", "stages")
    for path in (ROOT / folder).rglob("*.py")
}


def imports(module):
    """The modules that it imports anywhere, also inside functions and only for types."""
    path = MODULES[module]
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            names = (f"{source}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else source for name in names)


def test_stages_import_only_lower_layers_so_no_stage_imports_another():
    upwards = set()
    for module in (name for name in MODULES if name.startswith("tqcflow.stages.")):
        layer = module.split(".")[2]
        for name in imports(module):
            assert not name.startswith(("prefect", "tqcflow.flows")), module
            other = name.split(".")[2] if name.startswith("tqcflow.") else layer
            if other != layer and DEPTH[other] <= DEPTH[layer]:
                upwards.add((module, name))
    assert upwards == set()


def test_there_is_no_circle():
    graph = {m: {n for n in imports(m) if n in MODULES} for m in MODULES}
    assert set(TopologicalSorter(graph).static_order()) == set(MODULES)


def test_the_updates_need_neither_pydantic_nor_gymnasium():
    script = (
        "import sys; sys.modules.update(pydantic=None, gymnasium=None, prefect=None)\n"
        "from tqcflow.stages.learner import sgd\n"
        "from tqcflow.stages.learner.backends import graph, reference, tuned"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_images_install_what_the_package_needs():
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    listed = {
        x for path in (ROOT / "containers/requirements").iterdir() for x in path.read_text().split()
    }
    with_others = {"cloudpickle", "python-dateutil"}  # Prefect's own
    assert {re.match(r"[\w.-]+", each)[0] for each in needs} - listed == with_others
