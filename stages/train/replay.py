"""The replay buffer: one policy's newest rows, read from the run's Parquet files."""

from collections.abc import Mapping

import numpy as np

from ..batches.parquet import from_parquet
from ..batches.returns import add_n_step_returns
from ..batches.sample_batch import SampleBatch
from ..config.model import TrainConfig
from ..errors import InputError
from ..machine import usable_memory
from ..spaces import Discrete, Spaces
from ..store.entries import File, Samples
from ..store.run import Run

_RETURNS = ["n_step_return", "n_step_discount", "n_step_offset"]
_COLUMNS = ["obs", "new_obs", "policy_actions", "train_rewards", "terminateds", "truncateds"]


def load_transitions(run: Run, file: File, train: TrainConfig) -> SampleBatch:
    """A file's rows, as the columns that the losses read."""
    batch, metadata = from_parquet(
        run.load(file), [*_COLUMNS, *_RETURNS, "t", "action_mask", "new_action_mask"]
    )
    if (metadata.gamma, metadata.n_step) != (train.gamma, train.n_step):
        add_n_step_returns(batch, train.gamma, train.n_step)
    later, space = np.arange(batch.count) + batch["n_step_offset"], metadata.spaces.action
    rows = SampleBatch(
        obs=batch["obs"],
        actions=batch["policy_actions"],
        rewards=batch["n_step_return"],
        discounts=batch["n_step_discount"],
        new_obs=batch["new_obs"][later],
        t=batch["t"],
    )
    if isinstance(space, Discrete):
        indices = rows["actions"].reshape(batch.count, -1).T
        rows["actions"] = np.ravel_multi_index(tuple(indices), space.n)[:, None]
        rows["masks"], rows["new_masks"] = batch["action_mask"], batch["new_action_mask"][later]
    return rows


def round_samples(run: Run, round: int, policy_id: str) -> list[Samples]:
    shards = run.state.rounds[round - 1].shards
    return [shard.samples[policy_id] for shard in shards if policy_id in shard.samples]


def _row_types(spaces: Spaces) -> dict[str, np.dtype]:
    obs = np.dtype((spaces.observation.flat_dtype, (spaces.observation.size,)))
    number, masks = np.dtype(np.float32), np.dtype((bool, (spaces.choices,)))
    actions = np.dtype((np.float32, (1 if spaces.choices else spaces.action.size,)))
    types = {"obs": obs, "actions": actions, "rewards": number, "discounts": number, "new_obs": obs}
    types["t"] = np.dtype(np.int32)
    return types | ({"masks": masks, "new_masks": masks} if spaces.choices else {})


def check_replay_fits(spaces: Mapping[str, Spaces], train: TrainConfig) -> None:
    row = sum(kind.itemsize for own in spaces.values() for kind in _row_types(own).values())
    memory = usable_memory()
    if row * train.replay_capacity > memory:
        raise InputError(
            f"train.replay_capacity is {train.replay_capacity:,} rows of {row:,} bytes, which "
            f"needs {row * train.replay_capacity / 2**30:,.1f} GiB. The train stage has "
            f"{memory / 2**30:.1f} GiB, enough for at most {memory // row:,} rows."
        )


class Replay:
    """Rows in the order (round, shard, row), in a ring. Warm or cold, it draws the same ones."""

    def __init__(self, policy_id: str, spaces: Spaces, train: TrainConfig) -> None:
        self._policy_id, self._train = policy_id, train
        self._capacity = capacity = train.replay_capacity
        # Memory is only taken as rows arrive.
        self.columns = {name: np.empty(capacity, kind) for name, kind in _row_types(spaces).items()}
        self._written = self._reported = 0
        self._round = 0
        self._newest: list[Samples] = []

    @property
    def size(self) -> int:
        return min(self._written, self._capacity)

    def suits(self, train: TrainConfig) -> bool:
        keys = ("gamma", "n_step", "replay_capacity")
        return all(getattr(train, key) == getattr(self._train, key) for key in keys)

    def update(self, run: Run, round: int, known: Mapping[File, SampleBatch]) -> None:
        """Hold the rows up to this round's, reading only files that are neither held nor known."""
        # Of the rounds that we hold, only the last can have been superseded since.
        held = 0 < self._round <= round and round_samples(run, self._round, self._policy_id)
        if held != self._newest:
            self._written = self._reported = self._round = 0
        wanted, rows = [], 0
        for number in range(round, self._round, -1):
            for samples in reversed(round_samples(run, number, self._policy_id)):
                if rows < self._capacity:
                    wanted.append(samples.file)
                    rows += samples.rows
            if rows >= self._capacity:
                break

        self._round = 0  # until all is read, so that a failure leaves nothing half loaded
        for file in reversed(wanted):
            self.append(known.get(file) or load_transitions(run, file, self._train))
        if rows >= self._capacity:
            run.cache.forget_before(wanted[-1].round)
        self._round, self._newest = round, round_samples(run, round, self._policy_id)

    def rows(self, indices: np.ndarray | None = None) -> SampleBatch:
        """All the rows or some, counting from the oldest."""
        wanted = np.arange(self.size) if indices is None else indices
        return SampleBatch(self.columns).take(self.places(wanted))

    def places(self, indices: np.ndarray) -> np.ndarray:
        """Where rows lie in `columns`."""
        return (self._written - self.size + indices) % self._capacity

    def changes(self, everything: bool) -> np.ndarray:
        """The places written since the last call, or all that are filled, for a copy to follow."""
        new = self.size if everything else min(self._written - self._reported, self.size)
        self._reported = self._written
        return self.places(np.arange(self.size - new, self.size))

    def append(self, batch: SampleBatch) -> None:
        rows = min(batch.count, self._capacity)
        places = (self._written + np.arange(rows)) % self._capacity
        with np.errstate(over="ignore"):  # the stage reports what is no longer finite
            for name, column in self.columns.items():
                column[places] = batch[name][-rows:]
        self._written += rows
