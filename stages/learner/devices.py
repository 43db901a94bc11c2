"""Which devices the learner can use, and torch's settings while it does."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from ..errors import InputError

_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")  # NVIDIA, WSL, AMD

logger = logging.getLogger(__name__)


def choose_devices(wanted: str, count: int) -> tuple[str, ...]:
    """One for each data-parallel process."""
    # Without a driver there is no GPU, and asking torch would take seconds.
    if wanted == "cpu" or (wanted == "auto" and not any(map(os.path.exists, _GPU_DRIVERS))):
        return ("cpu",) * count
    # Otherwise torch sends some small products to Triton, which needs a compiler.
    os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")
    first = int(wanted.partition(":")[2] or 0)
    if not (obstacle := _obstacle(first, count)):
        return tuple(f"cuda:{first + rank}" for rank in range(count))
    if wanted == "auto":
        say_once(f"there is a GPU driver, but {obstacle}, so the CPU is used.")
        return ("cpu",) * count
    raise InputError(
        f"train.device is {wanted} and train.data_parallel is {count}, but {obstacle}."
    )


def require_gpus(count: int) -> None:
    """An engine can ignore a request for GPUs, and training would then be slow without a word."""
    if count and (obstacle := _obstacle(0, count)):
        raise InputError(
            f"run_on.train.gpus asks for {count}, but where the train stage runs, {obstacle}. "
            "Check the GPU's driver, the container toolkit, and the image's build of torch."
        )


def gpu_memory(device: str) -> int:
    import torch

    return torch.cuda.get_device_properties(device).total_memory


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Afterwards it restores torch's threads and precision, which belong to whoever calls us."""
    import torch

    threads = torch.get_num_threads()
    before = [each.fp32_precision for each in _precisions()]
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        for each, precision in zip(_precisions(), before, strict=True):
            if each.fp32_precision != precision:
                each.fp32_precision = precision


def set_tf32(allowed: bool) -> None:
    for each in _precisions():
        each.fp32_precision = "tf32" if allowed else "ieee"


def _precisions() -> list[Any]:
    """Torch's older settings raise once anyone has used these."""
    import torch

    cudnn: Any = torch.backends.cudnn
    return [torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn]


@cache
def say_once(message: str) -> None:
    logger.warning(message)


def _obstacle(first: int, count: int) -> str | None:
    """Why these GPUs cannot be used. Only running a kernel shows that torch was built for one."""
    import torch

    seen = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if first + count > seen:
        return f"torch {torch.__version__} sees {seen} GPUs"
    if count > 1:  # only the ranks use them, and a kernel here would hold memory on each
        return None
    try:
        (torch.ones(1, device=f"cuda:{first}") + 1).item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        return f"torch {torch.__version__} cannot run on GPU {first} ({cause})"
    return None
