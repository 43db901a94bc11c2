"""Choosing the devices, and the fastest backend that can run a config on them."""

import logging
import os
from collections.abc import Iterable
from functools import cache

from ...config.model import Config
from ...errors import InputError
from ...model.build import build_spec
from ...spaces.definitions import Spaces
from ...workers.machine import usable_cores
from .catalog import Backend, CpuKernels, CudaGraph, Distributed, Eager

_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")  # NVIDIA, WSL, AMD

logger = logging.getLogger(__name__)


def choose_backend(config: Config, spaces: Iterable[Spaces]) -> Backend:
    """One backend trains all of a run's policies, which have these spaces."""
    train = config.train
    devices = _devices(train.device, train.data_parallel)
    threads = train.threads or min(max(usable_cores() // len(devices), 1), 8)
    fast = (CpuKernels if "cpu" in devices else CudaGraph)(devices, threads)
    lacking = [what for each in spaces for what in fast.lacks(build_spec(config, each), train)]
    if len(devices) > 1:
        lacking.append("train.data_parallel")
    if not lacking:
        return fast
    names = " and ".join(dict.fromkeys(lacking))
    _say_once(f"the {fast.name} update lacks {names}, so the slower reference update is used.")
    return (Distributed if len(devices) > 1 else Eager)(devices, threads)


class WarmBackend:
    """Keeps a backend from round to round, for as long as the same one is chosen."""

    def __init__(self) -> None:
        self._kept: Backend | None = None

    def reuse(self, chosen: Backend) -> Backend:
        kept = self._kept
        if kept and (str(kept), kept.threads) == (str(chosen), chosen.threads):
            return kept
        self.close()
        self._kept = chosen
        return chosen

    def close(self) -> None:
        if self._kept:
            self._kept.close()
        self._kept = None


def _devices(wanted: str, count: int) -> tuple[str, ...]:
    # Without a driver there is no GPU, and asking torch would take seconds.
    if wanted == "cpu" or (wanted == "auto" and not any(map(os.path.exists, _GPU_DRIVERS))):
        return ("cpu",) * count
    import torch

    gpus, first = torch.cuda.device_count() * torch.cuda.is_available(), wanted.partition(":")[2]
    if wanted == "auto" and not gpus:
        return ("cpu",) * count
    if int(first or 0) + count > gpus:
        raise InputError(
            f"train.device is {wanted} and train.data_parallel is {count}, but torch "
            f"{torch.__version__} sees {gpus} GPUs."
        )
    return tuple(f"cuda:{int(first or 0) + rank}" for rank in range(count))


@cache
def _say_once(message: str) -> None:
    logger.warning(message)
