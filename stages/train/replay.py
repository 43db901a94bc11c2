"""The replay buffer: one policy's newest rows, read from the run's Parquet files."""

import logging
from collections.abc import Mapping

import numpy as np

from ..batches.parquet import from_parquet
from ..batches.returns import add_n_step_returns
from ..batches.sample_batch import SampleBatch
from ..config.model import TrainConfig
from ..spaces import Discrete, Spaces
from ..store.entries import File
from ..store.run import Run
from ..store.state import State

_RETURNS = ["n_step_return", "n_step_discount", "n_step_offset"]
_COLUMNS = ["obs", "new_obs", "policy_actions", "train_rewards", "terminateds", "truncateds"]

logger = logging.getLogger(__name__)


def load_transitions(run: Run, file: File, train: TrainConfig) -> SampleBatch:
    """A file's rows, as the columns that the losses read."""
    batch, metadata = from_parquet(
        run.load(file), [*_COLUMNS, *_RETURNS, "t", "action_mask", "new_action_mask"]
    )
    if (metadata.gamma, metadata.n_step) != (train.gamma, train.n_step):
        add_n_step_returns(batch, train.gamma, train.n_step)
    if (overflows := np.abs(batch["n_step_return"]) > np.finfo(np.float32).max).any():
        logger.warning(
            "the return of row %d of %s/%s is too large for float32, and training will diverge "
            "once it is drawn. Delete that file, and give it up with tqcflow verify --drop.",
            *(overflows.argmax(), run.url, file.path),
        )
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


def row_types(spaces: Spaces) -> dict[str, np.dtype]:
    obs = np.dtype((spaces.observation.flat_dtype, (spaces.observation.size,)))
    number, masks = np.dtype(np.float32), np.dtype((bool, (spaces.choices,)))
    actions = np.dtype((np.float32, (1 if spaces.choices else spaces.action.size,)))
    types = {"obs": obs, "actions": actions, "rewards": number, "discounts": number, "new_obs": obs}
    types["t"] = np.dtype(np.int32)
    return types | ({"masks": masks, "new_masks": masks} if spaces.choices else {})


class Replay:
    """Rows in the order (round, shard, row), in a ring. Warm or cold, it draws the same ones."""

    def __init__(self, policy_id: str, spaces: Spaces, train: TrainConfig) -> None:
        self._policy_id, self._train = policy_id, train
        self._capacity = capacity = train.replay_capacity
        # Memory is only taken as rows arrive.
        self.columns = {name: np.empty(capacity, kind) for name, kind in row_types(spaces).items()}
        self._written = self._reported = 0
        self._round = 0
        self._held: object = None

    @property
    def size(self) -> int:
        return min(self._written, self._capacity)

    def suits(self, train: TrainConfig) -> bool:
        keys = ("gamma", "n_step", "replay_capacity")
        return all(getattr(train, key) == getattr(self._train, key) for key in keys)

    def update(self, run: Run, round: int, known: Mapping[File, SampleBatch]) -> None:
        """Hold the rows up to this round's, reading only files that are neither held nor known."""
        state = run.state
        if not 0 < self._round <= round or self._held != self._mark(state, self._round):
            self._written = self._reported = self._round = 0
        wanted, whole = state.replay_files(self._policy_id, self._capacity, round, self._round)
        if whole:
            self._written = self._reported = 0
        self._round = 0  # until all is read, so that a failure leaves nothing half loaded
        for file in wanted:
            self.append(known.get(file) or load_transitions(run, file, self._train))
        self._round, self._held = round, self._mark(state, round)
        if whole:
            others = (state.replay_files(name, self._capacity, round)[0] for name in state.spaces)
            run.cache.keep_only(file for files in others for file in files)

    def _mark(self, state: State, round: int) -> object:
        """It changes when rows up to this round do. Only the last round can be superseded."""
        return (
            state.samples(round, self._policy_id),
            state.rounds[round - 1].drops_replay,
            len(state.dropped),
        )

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
