"""One source's rows: checked, hashed, and made into sample files. It reads the source each time."""

import hashlib
import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from ..batches.parquet import BatchMetadata, to_parquet
from ..batches.returns import add_discounted_returns, add_n_step_returns
from ..batches.sample_batch import SampleBatch
from ..config.model import Config, fingerprint
from ..errors import InputError
from ..spaces.definitions import Spaces
from ..store.entries import File, RowPrefix, Samples
from .conforming import Conformer
from .episodes import after, whole_episodes
from .rewards import computed_rewards
from .source import Options, Source

logger = logging.getLogger("tqcflow")


class _Hash:
    """Of the numbers in a stream of batches, wherever the stream was cut."""

    def __init__(self) -> None:
        self._columns = {}

    def add(self, batch: SampleBatch, policy_id: str) -> None:
        for name, values in batch.items():
            if values.dtype != object and name not in ("row", "last_row", "gap"):
                digest = self._columns.setdefault(f"{policy_id}/{name}", hashlib.sha256())
                digest.update(np.ascontiguousarray(values).data)

    def __str__(self) -> str:
        return fingerprint({name: digest.hexdigest() for name, digest in self._columns.items()})


@dataclass
class Inventory:
    """What a whole pass over a source found."""

    contents: str = ""
    """A hash of its transitions, however they were saved."""
    extents: dict[str, RowPrefix] = field(default_factory=dict)
    beginnings: set[tuple[str, int, str]] = field(default_factory=set)
    """The policy, count and hash of the first rows, at each count that was asked for."""
    warnings: list[str] = field(default_factory=list)

    def begins_with(self, extents: Mapping[str, RowPrefix]) -> bool:
        found = ((name, x.rows, x.hash) in self.beginnings for name, x in extents.items())
        return bool(extents) and all(found)


@dataclass(frozen=True)
class Reading:
    source: Source
    spaces: Mapping[str, Spaces]
    config: Config
    options: Options

    def inventory(self, counts: Collection[int]) -> Inventory:
        """It checks every row."""
        inventory = Inventory()
        contents = _Hash()
        left_out = []
        endings = Counter()
        for name in self._policies():
            chunks = _hashed(self._chunks(name), name, counts, inventory)
            for batch in self._episodes(chunks, name, left_out):
                contents.add(batch, name)
                last = np.roll(batch["t"], -1) == 0
                ends = (batch[column][last].tolist() for column in ("terminateds", "t"))
                endings.update(zip(*ends, strict=True))
        if not endings:
            raise InputError(
                f"{self.source.name} holds no transition. Each needs new_obs, or a next row in its "
                "episode."
            )
        inventory.contents = str(contents)
        inventory.warnings = [*self._doubts(endings, left_out)]
        return inventory

    def files(
        self, label: str, known: Mapping[str, int], extents: Mapping[str, RowPrefix]
    ) -> Iterator[tuple[str, Samples, bytes, int]]:
        """Each file's policy, description and bytes, and the episodes so far.

        They hold what the rows after the `known` ones add, up to the `extents`.
        """
        episodes, part = 0, 0
        for name in self._policies():
            cut = _Cut(known.get(name, 0), extents[name].rows if name in extents else None)
            for whole in self._episodes(cut(self._chunks(name)), name):
                if not (batch := after(whole, cut.last_known)).count:
                    continue
                numbers = np.cumsum(batch["t"] == 0) - 1
                ids = [f"i{label}-e{episodes + n}" for n in range(numbers[-1] + 1)]
                data = self._parquet(batch, name, np.array(ids, object)[numbers])
                # Its round is settled only by its commit, so its name has none.
                file = File.of(data, f"samples/000000-import-{label}-{part:04d}-{name}", ".parquet")
                episodes, part = episodes + len(ids), part + 1
                yield name, Samples(file=file, rows=batch.count), data, episodes

    def _policies(self) -> list[str]:
        return [self.options.policy] if self.options.policy else [*self.spaces]

    def _chunks(self, policy_id: str) -> Iterator[SampleBatch]:
        connectors = bool(self.config.policy.connectors)
        several = len(self._policies()) > 1
        spaces = self.spaces[policy_id]
        chunks = self.source.chunks(spaces, policy_id if several else None, [*self.spaces])
        return map(Conformer(self.source, spaces, self.options, connectors), chunks)

    def _episodes(
        self, chunks: Iterable[SampleBatch], policy_id: str, left_out: list[int] | None = None
    ) -> Iterator[SampleBatch]:
        for batch in whole_episodes(chunks, self.source, left_out):
            if reference := self.options.reward:
                spaces = self.spaces[policy_id]
                batch["rewards"] = computed_rewards(reference, batch, spaces, self.source)
            yield batch

    def _parquet(self, rows: SampleBatch, policy_id: str, ids: np.ndarray) -> bytes:
        train = self.config.train
        batch = SampleBatch({k: x for k, x in rows.items() if k not in ("row", "last_row")})
        batch["eps_id"], batch["train_rewards"] = ids, batch["rewards"]
        batch["policy_id"] = np.full(batch.count, policy_id, object)
        batch["source"] = np.full(batch.count, "imported", object)
        batch["action_logp"] = np.full(batch.count, np.nan, np.float32)
        add_n_step_returns(batch, train.discount, train.return_steps)
        add_discounted_returns(batch, train.discount)
        metadata = BatchMetadata(
            spaces=self.spaces[policy_id],
            env_version=None,
            gamma=train.discount,
            n_step=train.return_steps,
        )
        return to_parquet(batch, metadata)

    def _doubts(self, endings: Counter[tuple[bool, int]], left_out: list[int]) -> Iterator[str]:
        """`endings` counts the episodes by whether they terminated, and by their last step."""
        name = self.source.name
        terminations = [t for terminated, t in endings if terminated]
        if left_out:
            yield (
                f"{name} has no new_obs, so the last row of each episode that did not terminate is "
                f"left out: {len(left_out)} in all, first row {min(left_out)}."
            )
        if self.source.recorder:
            return
        longest = max(t for _, t in endings)
        if not terminations and self.options.columns.get("terminateds") != []:
            yield (
                f"no episode of {name} terminates, so each is learnt as if it would have gone on. "
                "If the task can end, name the column that says so: --column terminateds=…"
            )
        elif longest and endings[True, longest] > 1 and not endings[False, longest]:
            yield (
                f"{endings[True, longest]} episodes of {name} terminate at step {longest + 1}, and "
                "none is longer. If that is a time limit, it belongs in truncateds: correct the "
                "columns, and pass --replace."
            )


def _hashed(
    chunks: Iterable[SampleBatch], policy_id: str, counts: Collection[int], inventory: Inventory
) -> Iterator[SampleBatch]:
    """Pass the chunks on, and note the hash of all their rows, and of the first `counts`."""
    running, seen = _Hash(), 0
    for chunk in chunks:
        start = 0
        ends = {n - seen for n in counts if seen < n < seen + chunk.count}
        for end in *sorted(ends), chunk.count:
            running.add(chunk.take(range(start, end)), policy_id)
            inventory.beginnings.add((policy_id, seen + end, str(running)))
            start = end
        seen += chunk.count
        inventory.extents[policy_id] = RowPrefix(rows=seen, hash=str(running))
        yield chunk


class _Cut:
    """Passes on the first `total` rows, and notes the number of the last of the `known` ones."""

    def __init__(self, known: int, total: int | None) -> None:
        self._known, self._total, self.last_known = known, total, -1

    def __call__(self, chunks: Iterable[SampleBatch]) -> Iterator[SampleBatch]:
        seen = 0
        for chunk in chunks:
            if seen < self._known:
                self.last_known = chunk["row"].item(min(self._known - seen, chunk.count) - 1)
            if self._total is not None and seen + chunk.count >= self._total:
                yield chunk.take(range(self._total - seen))
                return
            seen += chunk.count
            yield chunk
