"""The digests and data files that short classic runs of every kind give.

`digests.json` holds the first release's, for each `arithmetic` that it was recorded on. This
program uses only public names, so it also runs on that release. It prints what it finds.
"""

import hashlib
import json
import os
import platform
import shutil
import sys
import tempfile
from contextlib import chdir
from importlib import metadata
from pathlib import Path

from tqcflow.stages import TQCConfig

HERE = Path(__file__).absolute().parent
EXAMPLES = HERE.parent.parent / "examples"
SHORT = {
    "rollout.steps": 60,
    "rollout.random_steps": 60,
    "train.updates": 6,
    "train.threads": 1,
    "train.device": "cpu",
    "evaluate.episodes": 1,
}
# The examples leave out these backends and sizes.
OTHERS = {
    "default size": {"env.id": "Pendulum-v1", "train.threads": 2},
    "three layers": {"env.id": "CartPole-v1", "train.critic_hidden": [96, 64, 32]},
    "clipped": {"env.id": "Pendulum-v1", "train.grad_clip": 1, "policy.normalize_obs": False},
    "clipped discrete": {"env.id": "simulators:Chooser", "train.grad_clip": 1},
    "clipped prioritized": {"env.id": "simulators:Nested", "train.grad_clip": 1, "train.prioritized": True},
}  # fmt: skip
ARCHIVES = {
    "format-1.zip": ["continuous", "discrete", "gru", "lstm", "agents"],
    "first-release.zip": ["limits", "changed", "mask-method", "linked"],
}
RELEASED_EXAMPLES = json.loads((HERE / "examples.json").read_text())
NEW = [*RELEASED_EXAMPLES, *OTHERS]
STORED = [name for names in ARCHIVES.values() for name in names]


def arithmetic():
    """Digests are equal only on one kind of CPU, with one set of libraries."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    cpu = sorted(
        {line for line in lines if line.startswith(("vendor_id", "cpu family", "model\t"))}
    )
    versions = [metadata.version(n) for n in ("numpy", "numba", "torch", "gymnasium", "pyarrow")]
    chosen = sorted(
        item for item in os.environ.items() if item[0].startswith(("OPENBLAS_CORE", "NUMBA_CPU"))
    )
    facts = [platform.machine(), platform.libc_ver(), cpu, versions, chosen]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def unpack(name):
    """A stored run, and the files that its simulator names, into the working directory."""
    (archive,) = (archive for archive, names in ARCHIVES.items() if name in names)
    shutil.unpack_archive(HERE / archive)
    if name == "linked":  # an archive holds no links
        Path("data/prices").symlink_to("../prices")


def new_run(name):
    if name in OTHERS:
        config = TQCConfig().general(**SHORT | OTHERS[name])
    else:
        config = TQCConfig().general(**RELEASED_EXAMPLES[name]).general(**SHORT)
    if hasattr(config.train, "recipe"):
        config.training(recipe="classic")
    with tempfile.TemporaryDirectory() as run, chdir(EXAMPLES), config.build(run) as algorithm:
        return [algorithm.train()["digest"] for _ in range(3)]


def stored_run(name):
    """Two more rounds. A file's name ends in its hash, so equal names mean equal bytes."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        unpack(name)
        with TQCConfig().build(name) as algorithm:
            rounds = [algorithm.train() for _ in range(2)]
    return [{key: each[key] for key in ("digest", "samples", "checkpoint")} for each in rounds]


if __name__ == "__main__":
    found = {name: new_run(name) for name in NEW} | {name: stored_run(name) for name in STORED}
    json.dump({arithmetic(): found}, sys.stdout, indent=1)
