"""The replay buffer: one policy's newest rows, read from the run's Parquet files."""

import logging
import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ..batches.frames import WholeRows
from ..batches.parquet import from_parquet
from ..batches.returns import add_n_step_returns, n_step_sums
from ..batches.sample_batch import SEED, SampleBatch
from ..config.model import TrainConfig
from ..config.values import size_in_bytes
from ..errors import InputError
from ..learner.columns import REPLAY_ONLY, Column
from ..learner.setup import learner_columns
from ..model.build import action_head
from ..plan.costs import step_metric
from ..policy.policy_file import PolicyFile
from ..policy.seen import GIVEN_COLUMNS, as_seen
from ..spaces.definitions import Spaces
from ..store.entries import File
from ..store.run import Run
from ..store.state import State
from .settings import user_terms

_FOR_RETURNS = ("terminateds", "truncateds")

logger = logging.getLogger(__name__)


def replay_columns(spaces: Spaces, train: TrainConfig) -> list[Column]:
    declared = [*learner_columns(user_terms(train)), *REPLAY_ONLY]
    return [each for each in declared if each.kind != "frames" or spaces.observation.images]


def row_types(spaces: Spaces, train: TrainConfig) -> dict[str, np.dtype]:
    """What the replay holds of a row. Images are `frames`, which rows refer to by number."""
    space = spaces.observation
    head = action_head(spaces)
    kinds = {
        "number": np.float32,
        "return": np.float64,
        "obs": (space.flat_dtype, (space.without_images.size,)),
        "action": (np.float32, (head.width,)),
        "mask": (bool, (head.mask_size,)),
        "count": np.int32,
        "frames": (np.int32, (sum(image.frame_count for _, image in space.images),)),
    }
    types = {each.name: np.dtype(kinds[each.kind]) for each in replay_columns(spaces, train)}
    return types | ({"frames": np.dtype(object)} if space.images else {})


def frame_bytes(spaces: Spaces) -> int:
    """What a step adds to the frames: of a stack, only the newest picture."""
    return sum(math.prod(image.shape[-3:]) for _, image in spaces.observation.images)


def replay_capacity(spaces: Spaces, train: TrainConfig) -> int:
    if not frame_bytes(spaces):
        return train.replay_capacity
    return min(
        train.replay_capacity, max(size_in_bytes(train.frame_capacity) // frame_bytes(spaces), 1)
    )


class Replay:
    """A ring of rows, ordered by round, shard and row. Reloading it gives the same order."""

    def __init__(
        self, policy_id: str, policy: PolicyFile, train: TrainConfig, metrics: Collection[str] = ()
    ) -> None:
        """With `metrics` that limits are on, it keeps each step's value of them, and its seed."""
        self._policy_id, self._policy, self._train = policy_id, policy, train
        spaces, self._space = policy.seen, policy.seen.observation
        self._declared = replay_columns(spaces, train)
        self._capacity = capacity = replay_capacity(spaces, train)
        # Memory is only taken as rows arrive.
        types = row_types(spaces, train).items()
        self.columns = {name: np.empty((capacity, *kind.shape), kind.base) for name, kind in types}
        self._metrics = {name: np.empty(capacity) for name in _with_seed(metrics)}
        self._written = self._reported = 0
        self._round = 0
        self._held: object = None
        self.is_charged = False
        """Whether the returns of old rows may have changed, which `changes` does not tell."""

    @property
    def size(self) -> int:
        return min(self._written, self._capacity)

    def suits(self, train: TrainConfig, metrics: Collection[str] = ()) -> bool:
        keys = ("discount", "return_steps", "replay_capacity", "frame_capacity", "terms")
        alike = all(getattr(train, key) == getattr(self._train, key) for key in keys)
        return alike and {*_with_seed(metrics)} == {*self._metrics}

    def update(self, run: Run, round: int, known: Mapping[File, SampleBatch]) -> None:
        """Hold the rows up to this round's, reading only files that are neither held nor known."""
        state = run.state
        if not 0 < self._round <= round or self._held != self._mark(state, self._round):
            self._written = self._reported = self._round = 0
        wanted, whole = state.replay_files(self._policy_id, self._capacity, round, self._round)
        if whole:
            self._written = self._reported = 0
            if "frames" in self.columns:  # a file's frames are freed when no row refers to them
                self.columns["frames"][:] = None
        self._round = 0  # until all is read, so that a failure leaves nothing half loaded
        for file in wanted:
            self.append(known.get(file) or self.load(run, file))
        self._round, self._held = round, self._mark(state, round)
        if whole:
            others = (state.replay_files(name, self._capacity, round)[0] for name in state.spaces)
            run.cache.keep_only(file for files in others for file in files)

    def load(self, run: Run, file: File) -> SampleBatch:
        """A file's rows, in the replay's columns."""
        sources = [*(each.source for each in self._declared), *_FOR_RETURNS, *GIVEN_COLUMNS]
        if self._metrics or self._policy.spec.last_action or self._policy.spec.history:
            sources += ["actions", *self._metrics]
        samples, _ = from_parquet(run.load(file), [*dict.fromkeys(sources)])
        as_seen(samples, self._policy)
        add_n_step_returns(samples, self._train.discount, self._train.return_steps)
        offsets = samples["n_step_offset"]
        batch = SampleBatch({"frames": samples["frames"]} if "frames" in samples else {})
        for column in self._declared:
            if column.source in samples:
                values = samples[column.source]
            elif column.kind == "mask":
                values = np.empty((samples.count, 0), bool)
            else:
                raise InputError(
                    f"train.terms needs the column {column.source}, which {file.path} lacks. "
                    "Store it with rollout.info_columns or a post-processor."
                )
            if column.over_n_steps == "sum":
                values = n_step_sums(values, offsets, self._train.discount)
            elif column.over_n_steps == "last":
                values = values[np.arange(samples.count) + offsets]
            batch[column.name] = values.reshape(samples.count, *self.columns[column.name].shape[1:])
        for name in self._metrics:
            batch[f"metric {name}"] = step_metric(name, samples, self._policy.spaces)
        if (overflows := np.abs(batch["n_step_return"]) > np.finfo(np.float32).max).any():
            logger.warning(
                "the return of row %d of %s is too large for float32, and training will diverge "
                "once it is drawn. Delete that file, and give it up with tqcflow verify --drop.",
                overflows.argmax(),
                f"{run.url}/{file.path}",
            )
        return batch

    def _mark(self, state: State, round: int) -> object:
        """A value that changes whenever the rows up to this round do.

        Earlier rounds are closed, so only this one and the dropped files need looking at.
        """
        return (
            state.samples(round, self._policy_id),
            state.rounds[round - 1].drops_replay,
            len(state.dropped),
        )

    def rows(self, indices: np.ndarray | None = None) -> SampleBatch:
        """All the rows or some, counting from the oldest."""
        wanted = np.arange(self.size) if indices is None else indices
        batch = SampleBatch(self.columns).take(places := self.places(wanted))
        if self._space.images:
            for name in "obs", "n_step_obs":
                batch.gather(name, self.observations(name), places)
        return batch

    def numbers(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These rows' observations without their images, and their steps."""
        places = self.places(indices)
        return self.columns["obs"][places], self.columns["t"][places]

    def observations(self, name: str) -> Any:
        """A column as whole flat observations, by place."""
        if not self._space.images:
            return self.columns[name]
        parts = (self.columns[each] for each in (name, f"{name}_frames", "frames"))
        return WholeRows(self._space, *parts)

    def places(self, indices: np.ndarray) -> np.ndarray:
        """Where rows lie in `columns`."""

        return (self._written - self.size + indices) % self._capacity

    def metrics(self, indices: np.ndarray) -> dict[str, np.ndarray]:
        """These rows' values of the metrics that limits are on, and their seeds."""
        places = self.places(indices)
        return {name: column[places] for name, column in self._metrics.items()}

    def charge(self, indices: np.ndarray, charges: np.ndarray) -> None:
        """Make the returns of the newest rows those of their rewards less this much in each."""
        if not (charges.any() or self.is_charged):
            return
        rows, self.is_charged = self.rows(indices), True
        rewards = rows["rewards"] - charges
        returns = n_step_sums(rewards, rows["n_step_offset"], self._train.discount)
        self.columns["n_step_return"][self.places(indices)] = returns

    def changes(self, everything: bool) -> np.ndarray:
        """The places written since the last call, or all that are filled, for a copy to follow."""
        new = min(self._written - (0 if everything else self._reported), self._capacity)
        self._reported = self._written
        return np.arange(self._written - new, self._written) % self._capacity

    def append(self, batch: SampleBatch) -> None:
        rows = min(batch.count, self._capacity)
        places = (self._written + np.arange(rows)) % self._capacity
        with np.errstate(over="ignore"):  # the stage reports what is no longer finite
            for name, column in self.columns.items():
                column[places] = batch[name][-rows:]
        for name, column in self._metrics.items():
            column[places] = batch[f"metric {name}"][-rows:]
        self._written += rows


def _with_seed(metrics: Collection[str]) -> list[str]:
    return [*metrics, SEED] if metrics else []
