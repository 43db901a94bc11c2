"""Choosing the device, and the implementation of the update to run on it."""

import logging
import math
import os
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ..config.model import Config, TrainConfig
from ..errors import InputError
from ..machine import usable_cores
from ..policy.policy_file import PolicyFile
from ..policy.weights import Tensors
from ..spaces import Spaces
from .learner import Hyperparameters, TQCLearner
from .parallel import ParallelLearner, Ranks

_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")  # NVIDIA, WSL, AMD

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choice:
    devices: tuple[str, ...]
    """One for each data-parallel process."""
    threads: int
    tuned: bool

    def __str__(self) -> str:
        return f"{'tuned' if self.tuned else 'reference'} update on {', '.join(self.devices)}"


def choose(config: Config) -> Choice:
    train = config.train
    devices = _devices(train.device, train.data_parallel)
    lacking = {
        "policy.recurrent": config.policy.recurrent,
        "train.grad_clip": train.grad_clip,
        "train.data_parallel": train.data_parallel > 1,
    }
    keys = " and ".join(key for key, on in lacking.items() if on)
    if keys and "cpu" in devices:
        _say_once(f"the tuned update lacks {keys}, so the slower reference update is used.")
    threads = train.threads or min(max(usable_cores() // len(devices), 1), 8)
    return Choice(devices, threads, tuned=devices == ("cpu",) and not keys)


def learner_class(choice: Choice) -> type:
    """Importing it is what takes time: torch to load, or the kernels to compile."""
    if len(choice.devices) > 1:
        return ParallelLearner
    if choice.tuned:
        from .tuned.learner import TunedLearner

        return TunedLearner
    import torch

    from .reference import ReferenceLearner

    torch.set_num_threads(choice.threads)
    return ReferenceLearner


class Learners:
    """Makes learners, and keeps the processes of data-parallel ones warm."""

    def __init__(self) -> None:
        self._ranks: Ranks | None = None

    def make(
        self,
        choice: Choice,
        train: TrainConfig,
        policy: PolicyFile,
        state: Tensors,
        rng: np.random.Generator,
    ) -> TQCLearner:
        where: Any = choice.threads if choice.tuned else choice.devices[0]
        if len(choice.devices) > 1:
            where = self._ranks_for(choice)
        settings = hyperparameters(train, policy.spaces)
        return learner_class(choice)(state, settings, policy.encoder(), rng, where)

    def close(self) -> None:
        if self._ranks:
            self._ranks.close()

    def _ranks_for(self, choice: Choice) -> Ranks:
        old, wanted = self._ranks, (list(choice.devices), choice.threads)
        if old and old.alive and (old.devices, old.threads) == wanted:
            return old
        self.close()
        self._ranks = Ranks(*wanted)
        return self._ranks


def hyperparameters(train: TrainConfig, spaces: Spaces) -> Hyperparameters:
    auto = (
        train.entropy_fraction * math.log(spaces.choices) if spaces.choices else -spaces.action.size
    )
    return Hyperparameters(
        target_entropy=auto if train.target_entropy == "auto" else train.target_entropy,
        choices=spaces.choices,
        drop_per_critic=train.top_quantiles_to_drop_per_net,
        tau=train.tau,
        actor_lr=train.actor_lr,
        critic_lr=train.critic_lr,
        alpha_lr=train.alpha_lr,
        grad_clip=train.grad_clip,
    )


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
