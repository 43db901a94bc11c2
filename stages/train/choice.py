"""Choosing the device, and the implementation of the update to run on it."""

import logging
import math
import os
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Literal
from weakref import WeakKeyDictionary

import numpy as np

from ..config.model import Config, TrainConfig
from ..errors import InputError
from ..machine import usable_cores
from ..policy.policy_file import PolicyFile
from ..policy.weights import Tensors
from ..spaces import Spaces
from .learner import Hyperparameters, TQCLearner
from .parallel import ParallelLearner, Ranks

if TYPE_CHECKING:
    from .replay import Replay

_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")  # NVIDIA, WSL, AMD

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choice:
    devices: tuple[str, ...]
    """One for each data-parallel process."""
    threads: int
    kind: Literal["tuned", "graph", "reference"]

    def __str__(self) -> str:
        return f"{self.kind} update on {', '.join(self.devices)}"


def choose(config: Config) -> Choice:
    train = config.train
    devices = _devices(train.device, train.data_parallel)
    fast = "tuned" if "cpu" in devices else "graph"
    lacking = {
        "policy.recurrent": config.policy.recurrent,
        "train.data_parallel": train.data_parallel > 1,
        "train.grad_clip": train.grad_clip and fast == "tuned",
        "train.prioritized": train.prioritized and fast == "graph",
        "train.standardize_fields": train.standardize_fields and fast == "graph",
    }
    if keys := " and ".join(key for key, on in lacking.items() if on):
        _say_once(f"the {fast} update lacks {keys}, so the slower reference update is used.")
    threads = train.threads or min(max(usable_cores() // len(devices), 1), 8)
    return Choice(devices, threads, "reference" if keys else fast)


def learner_class(choice: Choice) -> type:
    """Importing it is what takes time: torch to load, or the kernels to compile."""
    if len(choice.devices) > 1:
        return ParallelLearner
    if choice.kind == "tuned":
        from .tuned.learner import TunedLearner

        return TunedLearner
    import torch

    from .on_device import DeviceLearner
    from .reference import ReferenceLearner

    torch.set_num_threads(choice.threads)
    return DeviceLearner if choice.kind == "graph" else ReferenceLearner


class Learners:
    """Makes learners, and keeps warm what is slow to make: ranks, and each replay's graph."""

    def __init__(self) -> None:
        self._ranks: Ranks | None = None
        self._graphs: WeakKeyDictionary[Replay, tuple[Any, Any]] = WeakKeyDictionary()

    def make(
        self,
        choice: Choice,
        train: TrainConfig,
        policy: PolicyFile,
        state: Tensors,
        replay: "Replay",
        rng: np.random.Generator,
    ) -> TQCLearner:
        kind, settings = learner_class(choice), hyperparameters(train, policy.spaces)
        device, *others = choice.devices
        if others:
            return kind(state, settings, policy.encoder(), rng, self._ranks_for(choice))
        if choice.kind != "graph":
            where = choice.threads if choice.kind == "tuned" else device
            return kind(state, settings, policy.encoder(), rng, where)

        from .on_device import DeviceReplay

        # A graph holds all of these as constants.
        made_for = (choice, settings, train.minibatch_size)
        new = replay not in self._graphs or self._graphs[replay][0] != made_for
        if new:
            self._graphs.pop(replay, None)
            copy = DeviceReplay(replay.columns, device)
            self._graphs[replay] = made_for, kind(state, settings, copy, train.minibatch_size)
        learner = self._graphs[replay][1]
        learner.replay.write(replay.columns, replay.changes(everything=new))
        learner.restart(state, policy.encoder(), rng)
        return learner

    def close(self) -> None:
        self._graphs.clear()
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
        tf32=train.tf32,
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
