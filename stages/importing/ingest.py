"""An import: check every source whole, then store each one's episodes and commit it."""

import hashlib
import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..batches.parquet import BatchMetadata, to_parquet
from ..batches.returns import add_discounted_returns, add_n_step_returns
from ..batches.sample_batch import SampleBatch
from ..config.model import Config, fingerprint
from ..envs.inspection import policy_spaces
from ..envs.pool import Workers
from ..errors import InputError
from ..spaces.definitions import Spaces
from ..store.entries import File, Imported, Samples
from ..store.run import Run
from ..store.state import State
from .conforming import Conformer
from .episodes import whole_episodes
from .finding import find_sources
from .source import Options, Source

logger = logging.getLogger("tqcflow")


@dataclass(frozen=True)
class _Reading:
    source: Source
    spaces: Mapping[str, Spaces]
    config: Config
    options: Options

    def batches(self, left_out: list[int] | None = None) -> Iterator[tuple[str, SampleBatch]]:
        """Whole episodes, with the policy that they are for."""
        source, names = self.source, [self.options.policy] if self.options.policy else self.spaces
        for name in names:
            connectors = bool(self.config.policy.connectors)
            conform = Conformer(source, self.spaces[name], self.options, connectors)
            chunks = source.chunks(name if len(names) > 1 else None, [*self.spaces])
            for batch in whole_episodes(map(conform, chunks), source, left_out):
                yield name, batch

    def contents(self) -> str:
        """A hash of the rows, however they were saved. Computing it checks them all."""
        hashes, left_out = {}, []
        for policy_id, batch in self.batches(left_out):
            for name, values in batch.items():
                if values.dtype != object:
                    digest = hashes.setdefault(f"{policy_id}/{name}", hashlib.sha256())
                    digest.update(np.ascontiguousarray(values).data)
        if not hashes:
            raise InputError(
                f"{self.source.name} holds no transition. Each needs new_obs, or a next row in its "
                "episode."
            )
        if left_out:
            logger.warning(
                "%s has no new_obs, so the last row of each episode that did not terminate is left "
                "out: %d in all, first row %d.",
                *(self.source.name, len(left_out), min(left_out)),
            )
        return fingerprint({name: digest.hexdigest() for name, digest in hashes.items()})

    def files(self, contents: str, format: int) -> Iterator[tuple[str, Samples, bytes, int]]:
        """Each file's policy, description and bytes, and the episodes so far."""
        train, episodes = self.config.train, 0
        for part, (policy_id, batch) in enumerate(self.batches()):
            numbers = np.cumsum(batch["t"] == 0) - 1
            ids = [f"i{contents[:8]}-e{episodes + n}" for n in range(numbers[-1] + 1)]
            episodes += len(ids)
            batch["eps_id"], batch["train_rewards"] = (
                np.array(ids, object)[numbers],
                batch["rewards"],
            )
            batch["policy_id"] = np.full(batch.count, policy_id, object)
            batch["source"] = np.full(batch.count, "imported", object)
            batch["action_logp"] = np.full(batch.count, np.nan, np.float32)
            add_n_step_returns(batch, train.gamma, train.n_step)
            add_discounted_returns(batch, train.gamma)
            metadata = BatchMetadata(
                format=format,
                spaces=self.spaces[policy_id],
                env_version=None,
                gamma=train.gamma,
                n_step=train.n_step,
            )
            data = to_parquet(batch, metadata)
            # Its round is settled only by its commit, so its name has none.
            stem = f"samples/000000-import-{contents[:8]}-{part:04d}-{policy_id}"
            yield (
                policy_id,
                Samples(file=File.of(data, stem, ".parquet"), rows=batch.count),
                data,
                episodes,
            )


def import_sources(run: Run, config: Config, names: Sequence[str], options: Options) -> None:
    """Nothing is written, and no run is created, unless every source can be read."""
    spaces = _spaces(run, config)
    if options.policy not in (None, *spaces):
        raise InputError(f"--policy {options.policy} is none of {', '.join(spaces)}.")
    with tempfile.TemporaryDirectory() as downloads:
        checked = []
        for source in find_sources(names, options, Path(downloads)):
            sha256, reading = _sha256(source.paths), _Reading(source, spaces, config, options)
            known = _known(run.state, sha256, None)
            contents = known.contents if known else reading.contents()
            checked.append((reading, sha256, contents))
        run.configure(config)
        if config.rollout.postprocessors or config.rollout.hindsight:
            logger.warning("imported rows are neither post-processed nor relabelled.")
        for reading, sha256, contents in checked:
            if known := _known(run.state, sha256, contents):
                _restore(run, reading, known)
            else:
                _commit(run, reading, sha256, contents)


def _spaces(run: Run, config: Config) -> dict[str, Spaces]:
    """Each policy's spaces. The simulator is only asked if the run has not stored them."""
    if run.state.spaces and run.config().env == config.env:
        return run.state.spaces
    with closing(Workers()) as workers:
        spaces = workers.call(policy_spaces, config)
    run.check_spaces(spaces)
    return spaces


def _sha256(paths: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def _known(state: State, sha256: str, contents: str | None) -> Imported | None:
    imports = (each for group in state.imports.values() for each in group)
    return next(
        (each for each in imports if sha256 == each.sha256 or contents == each.contents), None
    )


def _commit(run: Run, reading: _Reading, sha256: str, contents: str) -> None:
    samples, episodes, name = {}, 0, reading.source.name
    for policy_id, part, data, so_far in reading.files(contents, run.state.format):
        run.save(part.file, data)
        samples.setdefault(policy_id, []).append(part)
        episodes = so_far

    def decide(state: State) -> Imported | None:
        run.check_spaces(reading.spaces)
        if _known(state, sha256, contents):
            return None
        return Imported(
            round=len(state.rounds) + 1,
            config=reading.config.digest(),
            name=name,
            sha256=sha256,
            contents=contents,
            spaces=dict(reading.spaces),
            samples=samples,
            episode_count=episodes,
        )

    repeated = any(each.name == name for group in run.state.imports.values() for each in group)
    if entry := run.log.commit(decide):
        rows = sum(each.rows for group in samples.values() for each in group)
        counts = f"{rows:,} rows in {episodes:,} episodes"
        logger.info("Imported %s: %s. They join round %d.", name, counts, entry.round)
        if repeated:
            logger.warning(
                "an earlier import was also named %s. If this one continues that log, its old rows "
                "are now in the replay twice: import only the new ones.",
                name,
            )


def _restore(run: Run, reading: _Reading, known: Imported) -> None:
    name, needed = reading.source.name, set(known.files()) & set(run.state.files())
    lost = {file for file in needed if not file.matches(run.store.read(file.path) or b"")}
    if not lost:
        logger.info("The run already has %s, so nothing is added.", name)
        return
    as_then = _Reading(reading.source, known.spaces, run.config(known.config), reading.options)
    for _, part, data, _ in as_then.files(known.contents, run.state.format):
        if part.file in lost:
            run.save(part.file, data)
            lost.remove(part.file)
    if lost:
        raise InputError(
            f"{name} gives other rows than it did before. Pass the same flags as then."
        )
    logger.info("The run already has %s. Its damaged files are restored.", name)
