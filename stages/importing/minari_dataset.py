"""Minari datasets, read by Minari."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..errors import InputError
from ..lazy import extra
from ..spaces.definitions import Spaces
from .source import CHUNK_VALUES, Recorder


def dataset_folder(path: Path) -> Path | None:
    """Where a dataset's files lie, if the path is one. Others write a metadata.json too."""
    folders = (path / "data", path)
    return next(
        (x for x in folders if _metadata(x).keys() & {"minari_version", "dataset_id", "env_spec"}),
        None,
    )


def _metadata(folder: Path) -> dict[str, Any]:
    with suppress(OSError, TypeError, ValueError):
        return dict(json.loads((folder / "metadata.json").read_bytes()))
    return {}


class MinariDataset:
    recorder: Recorder = None

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self.paths = sorted(path for path in folder.rglob("*") if path.is_file())
        # Minari would make the simulator that the file names, to ask it.
        if lacking := [
            x for x in ("observation_space", "action_space") if not _metadata(folder).get(x)
        ]:
            raise InputError(
                f"{name} has no {lacking[0]} in its metadata.json, and reading it would run the "
                "code that it names. Save it again with a current Minari."
            )
        minari = extra("minari", "minari", "importing a Minari dataset")
        try:
            self._dataset = minari.MinariDataset(folder)
        except Exception as error:
            raise InputError(f"Minari cannot read {name}: {error!r}") from error
        self._starts: list[int] = []

    def chunks(
        self, spaces: Spaces, policy: str | None, policies: list[str]
    ) -> Iterator[SampleBatch]:
        if policy:
            raise InputError(f"the run has the policies {', '.join(policies)}. Pass --policy.")
        waiting, values, self._starts = [], 0, [0]
        for episode in self._dataset.iterate_episodes():
            obs = _flat(episode.observations)
            count = len(episode.rewards)
            first = self._starts[-1]
            self._starts.append(first + count)
            waiting.append(
                SampleBatch(
                    row=np.arange(first, first + count),
                    obs=obs[:-1],
                    new_obs=obs[1:],
                    actions=_flat(episode.actions),
                    rewards=np.asarray(episode.rewards, float),
                    terminateds=episode.terminations,
                    truncateds=episode.truncations,
                    eps_id=np.full(count, str(episode.id), object),
                )
            )
            if (values := values + 2 * obs.size) > CHUNK_VALUES:
                yield SampleBatch.concatenate(waiting)
                waiting, values = [], 0
        if waiting:
            yield SampleBatch.concatenate(waiting)

    def fault(self, row: int, column: str, index: int, problem: str) -> InputError:
        episode = int(np.searchsorted(self._starts, row, "right")) - 1
        place = f"episode {episode}, step {row - self._starts[episode]}"
        return InputError(f"{self.name}, {place}, {column}: {problem}")


def _flat(values: Any) -> np.ndarray:
    """[steps, flat], with parts in the order of `Space.flatten`."""
    if isinstance(values, Mapping):
        values = tuple(values[key] for key in sorted(values))
    if isinstance(values, tuple):
        return np.hstack([_flat(part) for part in values])
    return np.asarray(values, float).reshape(len(values), -1)
