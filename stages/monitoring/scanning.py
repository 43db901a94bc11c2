"""One pass over a log, which keeps only a few numbers of each episode."""

from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..config.model import Limit
from ..envs.playing.profiles import profile, signals
from ..policy.loading import Found
from ..policy.trained_range import TrainedRange
from ..store.results import Profile
from .actions import ActionCheck
from .limits import LimitCheck

_SHORTEST = 0.9  # of the reference's shortest episode
_KEPT = 20  # pieces
_BEFORE_FREEZING = 10  # steps


class Scan:
    """A long episode is cut into pieces as long as the reference's. Scraps get no profile."""

    def __init__(
        self,
        found: Found,
        known: Sequence[Profile],
        limits: Mapping[str, Limit],
        actions: ActionCheck | None,
    ) -> None:
        self._found = found
        self._trained = TrainedRange(found.file)
        self.actions = actions
        self.shortest = min(each.length for each in known)
        self._longest = max(each.length for each in known)
        self.limits = {k: LimitCheck(k, limit, found.file.spaces) for k, limit in limits.items()}
        self.profiles: list[Profile] = []
        self.steps = self.longest_episode = self.continued = self.steps_outside = 0
        size = found.file.spaces.observation.size
        self.outside = np.zeros(size, int)
        self.resolution = np.full(size + found.file.spaces.action.size, np.inf)
        """The smallest change of each signal and action, which is what the log rounds it to."""
        self.frozen = np.zeros(size, int)
        """In how many pieces each signal stood still, where a live one would not."""
        self.frozen_at_the_end = np.zeros(size, bool)
        self.newest: deque[SampleBatch] = deque(maxlen=_KEPT)
        self.sample: list[SampleBatch] = []
        """Pieces from all over the log."""
        self._stride = 1

    def add(self, episode: SampleBatch) -> None:
        episode["inside"] = inside = self._trained.inside(episode["readings"])
        self.steps += episode.count
        self.longest_episode = max(self.longest_episode, episode.count)
        self.outside += (~inside).sum(axis=0)
        self.steps_outside += int((~inside).any(axis=1).sum())
        changes = np.abs(np.diff(np.hstack([episode["readings"], episode["actions"]]), axis=0))

        smallest = np.min(changes, axis=0, where=changes > 0, initial=np.inf)
        self.resolution = np.minimum(self.resolution, smallest)
        changes = changes[:, : len(self.outside)]
        if self.actions:
            self.actions.add(episode, self.resolution[: len(self.outside)])
        goes_on = episode.count > 1.5 * self._longest
        length = self._longest if goes_on else episode.count
        for start in range(0, episode.count, length):
            piece = SampleBatch({k: x[start : start + length] for k, x in episode.items()})
            whole = piece.count >= _SHORTEST * self.shortest
            whole = whole or bool(not start and piece["terminateds"][-1])
            for check in self.limits.values():
                check.add(piece, whole)
            if whole:
                self.continued += goes_on
                self._keep(piece)
                self._note_frozen(changes, start, piece.count, goes_on)

    def _keep(self, piece: SampleBatch) -> None:
        number = len(self.profiles)
        values = signals(self._found.file.spaces, piece["readings"], piece["actions"])
        reward = float(piece["rewards"].sum()) if "rewards" in piece else np.nan
        self.profiles.append(profile(number, self._found.name, values, reward, piece["inside"]))
        if not np.isfinite(piece["readings"]).all():
            return
        copy = SampleBatch(obs=piece["obs"].copy(), actions=piece["actions"].copy())
        self.newest.append(copy)
        if number % self._stride == 0:
            self.sample.append(copy)
        if len(self.sample) > 2 * _KEPT:
            self.sample, self._stride = self.sample[::2], 2 * self._stride

    def _note_frozen(self, changes: np.ndarray, start: int, count: int, goes_on: bool) -> None:
        """A plant that runs on may come to rest, or move by less than the log shows. So there a
        signal is frozen only if it was lively until the step at which it stopped."""
        still = (changes[start : start + count - 1] == 0).all(axis=0) & (count > 2)
        began = np.flatnonzero(still & ~self.frozen_at_the_end)
        for n in began if goes_on else ():
            recent = changes[max(start - 2 * self._longest, 0) : start, n]
            before = np.trim_zeros(recent, "b")[-_BEFORE_FREEZING:]
            still[n] = len(before) > 0 and np.median(before) > 4 * self.resolution[n]
        self.frozen += still
        self.frozen_at_the_end = still
