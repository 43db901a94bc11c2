"""How many cores this process may really use."""

import math
import os
from pathlib import Path


def usable_cores() -> int:
    """The cores that we may run on, within a container's CPU limit if there is one."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):  # no cgroup, or a quota of "max"
        return cores


def shards_at_once() -> int:
    """More than the cores, because many simulators spend their time waiting."""
    return 4 * usable_cores()
