"""The hardware that a figure was measured on."""

import platform
import re
from pathlib import Path

from tqcflow.stages.workers.machine import usable_cores


def describe_machine() -> str:
    path = Path("/proc/cpuinfo")
    info = path.read_text() if path.exists() else ""
    name = re.search(r"model name\s*: (.*)", info)
    vectors = "AVX-512" if "avx512f" in info else "no AVX-512"
    return f"{usable_cores()} cores of {name[1] if name else platform.machine()}, {vectors}"


def memory_mib(field: str) -> float:
    """This process's VmRSS, or its peak, VmHWM."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
