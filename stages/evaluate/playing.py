"""All that one shard of an evaluation plays."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from ..envs.failures import skipping_failures
from ..envs.survey import policy_spaces
from ..envs.workers import Workers
from ..policy.loading import policies_after
from ..policy.weights import Tensors
from ..store.checkpoints import unpack
from ..store.entries import FailedEpisode, Played, Scores
from ..store.run import Assignment, Run
from .bias import calibrate
from .scoring import Match, score, share
from .video import film

T = TypeVar("T")


class Matches:
    """One round's checkpoint, on this shard's episodes."""

    def __init__(self, run: Run, work: Assignment, workers: Workers, round: int) -> None:
        self._run, self._work, self._workers, self._round = run, work, workers, round
        self._config = config = work.config
        spaces = workers.call(policy_spaces, config)
        run.check_spaces(spaces)
        policies = policies_after(run, round, config, spaces)
        self._match = Match(policies, share(config, work.step.shard))

    def scores(self, basis: str) -> Scores:
        return Scores(**dict(self._score()), round=self._round, basis=basis)

    def besides(self) -> dict[str, Any]:
        """The other results of an `EvaluationPart`, by field."""
        settings = self._config.evaluate
        results: dict[str, Any] = {
            "held_out": self._score(series="held-out"),
            "scenarios": {name: self._score(scenario=name) for name in settings.scenarios},
        }
        if settings.baseline:
            results["baseline"] = self._score(baseline=True)
            results["baseline_scenarios"] = {
                name: self._score(baseline=True, scenario=name) for name in settings.scenarios
            }
        if critics := self._critics():
            numbers = share(self._config, self._work.step.shard, "sampled")
            match = replace(self._match, series="sampled", numbers=numbers)
            results["calibration"] = self._play(calibrate, match, critics)[0]
        return results

    def video(self) -> bytes | None:
        return self._play(film, replace(self._match, series="held-out", numbers=[0]))[0]

    def _score(self, **how: Any) -> Played:
        played, failed = self._play(score, replace(self._match, **how))
        return played.model_copy(update={"failed_episodes": failed})

    def _play(
        self, function: Callable[..., T], match: Match, *more: Any
    ) -> tuple[T, list[FailedEpisode]]:
        flags = f" --round {self._round}" + " --baseline" * match.baseline
        flags += "" if match.scenario is None else f" {shlex.quote(f'--scenario={match.scenario}')}"
        return skipping_failures(
            lambda skip: self._workers.call(function, self._config, match, skip, *more),
            self._config.env.max_failed_episodes,
            lambda episode: self._run.replay_command(self._work.step, episode) + flags,
        )

    def _critics(self) -> dict[str, Tensors]:
        """None if they are pruned, or if they learn other rewards than the simulator's."""
        train, config = self._run.state.trained(self._round), self._config
        shaped = config.rollout.postprocessors or config.train.standardize_fields
        if shaped or not train or self._round not in self._run.state.learners:
            return {}
        found = {}
        for name in train.metrics:
            tensors = unpack(self._run.load(train.checkpoint[name].learner))[0]
            found[name] = {k: x for k, x in tensors.items() if k.startswith(("critics", "log_"))}
        return found
