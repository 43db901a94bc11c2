"""How many cores, and how much memory, this process may really use."""

import contextlib
import math
import os
import resource
from collections.abc import Iterator
from pathlib import Path

CGROUP, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> int:
    """The cores that we may run on, within a container's CPU limit if there is one."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    for controller, names in ("", ["cpu.max"]), ("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        for folder in _cgroups(controller):
            with contextlib.suppress(OSError, ValueError):  # no such cgroup, or a quota of "max"
                quota, period = map(int, " ".join((folder / n).read_text() for n in names).split())
                cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores


def _cgroups(controller: str) -> Iterator[Path]:
    """Ours and those above it, any of which may have the limit. Version 2 names no controller."""
    own = Path()
    with contextlib.suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own = Path(path.lstrip("/")) if controller in controllers.split(",") else own
    return (CGROUP / controller / folder for folder in (own, *own.parents))


def shards_at_once() -> int:
    """More than the cores, because many simulators spend their time waiting."""
    return 4 * usable_cores()


def usable_memory() -> int:
    """In bytes: the machine's, within a container's or the process's limit."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    for controller, name in ("", "memory.max"), ("memory", "memory.limit_in_bytes"):
        for folder in _cgroups(controller):
            with contextlib.suppress(OSError, ValueError):
                limits.append(int((folder / name).read_text()))
    return min(limit for limit in limits if limit > 0)
