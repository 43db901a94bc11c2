"""What the simulator, its wrappers, the baseline and the connectors are made of.

This runs in a worker. Imports are followed through the source, so the answer does not depend on
what the process happens to have loaded, and an import inside a function counts too.
"""

import ast
import importlib.util
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import NamedTuple

from ...config.model import Config, fingerprint
from ...notebook_code import PREFIX, describe_registration
from ...policy.connectors import ActionPipeline
from ...source_files import file_hash, file_stamp, parse
from ..processes.simulator_process import SimulatorProcess

_INSTALLED = {"site-packages", "dist-packages"}


class Sources(NamedTuple):
    parts: dict[str, str]
    """A hash of each of the user's modules, and the version of each package that they import."""
    stamps: dict[Path, tuple[int, ...]]
    """Of those modules' files."""


def find_sources(process: SimulatorProcess, config: Config, more: Collection[str]) -> Sources:
    """`more` are the modules that a notebook's definitions use."""
    process.simulator(config)  # making it may register its id, or add to the import path
    found = Sources({}, {})
    waiting = [*more, *_named_modules(config, found.parts)]
    seen = set()
    while waiting:
        name = waiting.pop()
        top = name.partition(".")[0]
        if name in seen or top in ("", "tqcflow", "__main__") or top in sys.stdlib_module_names:
            continue
        seen.add(name)
        if (spec := _spec(top)) and _is_installed(spec):
            found.parts[top] = _version(top)
        elif (spec := _spec(name)) and spec.origin and Path(spec.origin).is_file():
            path = Path(spec.origin)
            found.stamps[path] = file_stamp(path)
            found.parts[name] = file_hash(path)[:16]
            waiting += [name.rpartition(".")[0], *_imports(path, spec.parent or "")]
    return found


def _named_modules(config: Config, parts: dict[str, str]) -> Iterator[str]:
    """A registered id's arguments go into `parts`."""
    import gymnasium

    env = config.env
    baseline = config.evaluate.baseline and config.evaluate.baseline.id
    names = [env.id, baseline, env.policy_mapping, config.policy.user_encoder, config.policy.bounds]
    names += [wrapper.id for wrapper in env.wrappers]
    with suppress(gymnasium.error.Error):
        spec = gymnasium.spec(env.id.rpartition(":")[2])
        parts[spec.id] = fingerprint(describe_registration(spec.id))
        names += [
            each if isinstance(each, str) else f"{getattr(each, '__module__', '')}:"
            for each in (spec.entry_point, spec.vector_entry_point)
        ]
    for name in names:
        if isinstance(name, str) and not name.startswith(PREFIX):
            yield name.rpartition(":")[0]
    yield from config.imports
    for connector in ActionPipeline.restore(config.policy.saved_connectors()).connectors:
        yield connector.transform.__module__


def _imports(path: Path, package: str) -> Iterator[str]:
    for node in ast.walk(parse(path) or ast.Pass()):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # a relative import outside a package
                source = importlib.util.resolve_name(
                    "." * node.level + (node.module or ""), package
                )
                yield from (source, *(f"{source}.{alias.name}" for alias in node.names))


def _spec(name: str) -> ModuleSpec | None:
    """Where a module is, without importing its parents."""
    above = name.rpartition(".")[0]
    with suppress(ImportError, KeyError, ValueError):
        if not above:
            return importlib.util.find_spec(name)
        parent = _spec(above)
        folders = parent and parent.submodule_search_locations
        return PathFinder.find_spec(name, list(folders)) if folders else None


def _is_installed(spec: ModuleSpec) -> bool:
    places = [spec.origin or "", *(spec.submodule_search_locations or ())]
    if any(_INSTALLED.intersection(Path(place).parts) for place in places):
        return True
    path = Path(places[-1])
    return path.name in _recorded(path.parent)


@cache
def _recorded(folder: Path) -> frozenset[str]:
    """What `pip install --target` has put into a folder."""
    records = (each.read_text("utf-8") for each in folder.glob("*.dist-info/RECORD"))
    return frozenset(re.split("[/,]", line)[0] for text in records for line in text.splitlines())


@cache
def _version(module: str) -> str:
    """A package that was installed from a folder often changes without its version."""
    try:
        packages = [metadata.distribution(module)]
    except metadata.PackageNotFoundError:  # it has another name than its module
        packages = [*map(metadata.distribution, sorted({*_distributions().get(module, ())}))]
    versions = []
    for package in packages:
        files = package.files if package.read_text("direct_url.json") else None
        hashes = sorted(
            x.hash.value for x in files or () if x.hash and x.parts[0].startswith(module)
        )
        versions.append(package.version + (f"+{fingerprint(hashes)[:8]}" if hashes else ""))
    return ", ".join(versions)


_distributions = cache(metadata.packages_distributions)
