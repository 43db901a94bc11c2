"""Choosing the device, and the implementation of the update to run on it."""

import logging
import os
from dataclasses import dataclass
from functools import cache

import numpy as np

from ..config.model import TrainConfig
from ..errors import InputError
from ..machine import usable_cores
from ..policy.policy_file import PolicyFile
from ..policy.weights import Tensors
from .learner import Hyperparameters, TQCLearner

_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")  # NVIDIA, WSL, AMD

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choice:
    device: str
    threads: int
    lacking: str | None
    """The setting that keeps a CPU from the tuned update, if any."""

    @property
    def tuned(self) -> bool:
        return self.device == "cpu" and not self.lacking

    def __str__(self) -> str:
        return f"{'tuned' if self.tuned else 'reference'} update on {self.device}"


def choose(train: TrainConfig) -> Choice:
    device = _device(train.device)
    lacking = "train.grad_clip" if device == "cpu" and train.grad_clip is not None else None
    if lacking:
        _say_once(f"the tuned update lacks {lacking}, so the slower reference update is used.")
    return Choice(device, train.threads or min(usable_cores(), 8), lacking)


def learner_class(choice: Choice) -> type:
    """Importing it is what takes time: torch to load, or the kernels to compile."""
    if choice.tuned:
        from .tuned.learner import TunedLearner

        return TunedLearner
    import torch

    from .reference import ReferenceLearner

    torch.set_num_threads(choice.threads)
    return ReferenceLearner


def make_learner(
    choice: Choice, train: TrainConfig, policy: PolicyFile, state: Tensors, rng: np.random.Generator
) -> TQCLearner:
    auto = train.target_entropy == "auto"
    settings = Hyperparameters(
        target_entropy=-policy.spaces.action.size if auto else float(train.target_entropy),
        drop_per_critic=train.top_quantiles_to_drop_per_net,
        tau=train.tau,
        actor_lr=train.actor_lr,
        critic_lr=train.critic_lr,
        alpha_lr=train.alpha_lr,
        grad_clip=train.grad_clip,
    )
    where = choice.threads if choice.tuned else choice.device
    return learner_class(choice)(state, settings, policy.encoder(), rng, where)


def _device(wanted: str) -> str:
    # Without a driver there is no GPU, and asking torch would take seconds.
    if wanted == "cpu" or (wanted == "auto" and not any(map(os.path.exists, _GPU_DRIVERS))):
        return "cpu"
    import torch

    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if wanted == "auto":
        return "cuda" if gpus else "cpu"
    if int(wanted.partition(":")[2] or 0) >= gpus:
        raise InputError(
            f"train.device is {wanted}, but torch {torch.__version__} sees {gpus} GPUs."
        )
    return wanted


@cache
def _say_once(message: str) -> None:
    logger.warning(message)
