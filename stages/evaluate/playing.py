"""All that one shard of an evaluation plays."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from ..config.model import Config, fingerprint
from ..envs.failures import skipping_failures
from ..envs.inspection import policy_spaces
from ..envs.pool import Workers
from ..policy.loading import policies_after
from ..policy.policy_file import LearnerFile
from ..store.entries import Calibration, FailedEpisode, Played, Results, Scores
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
        self.basis = _basis(config, workers.renew(config))
        spaces = workers.call(policy_spaces, config)
        run.check_spaces(spaces, only_to_play=True)
        policies = policies_after(run, round, config, spaces)
        self._match = Match(policies, share(config, work.step.shard))

    def results(self, with_baseline: bool = True) -> Results:
        names = self._config.evaluate.scenarios
        results = Results(
            scores=Scores(**dict(self._score()), round=self._round, basis=self.basis),
            held_out=self._score(series="held-out"),
            scenarios={name: self._score(scenario=name) for name in names},
        )
        if not (with_baseline and self._config.evaluate.baseline):
            return results
        baseline = self._score(baseline=True)
        scenarios = {name: self._score(baseline=True, scenario=name) for name in names}
        return results.model_copy(update={"baseline": baseline, "baseline_scenarios": scenarios})

    def calibration(self) -> dict[str, list[Calibration]]:
        """Empty if the critics are pruned, or learn other rewards than the simulator's."""
        run, this_round = self._run, self._run.state.rounds[self._round - 1]
        collected, trained = (
            run.config(this_round.config_of(stage)) for stage in ("rollout", "train")
        )
        shaped = collected.rollout.postprocessors or trained.train.standardize_fields
        if shaped or not this_round.train or self._round not in run.state.learners:
            return {}
        critics: dict[str, LearnerFile] = {}
        for name in this_round.train.metrics:
            if self._match.policies[name].spec.head.temperatures > 1:
                continue  # rows hold only the sum of the log-probabilities that they weigh apart
            data = run.load(this_round.train.checkpoint[name].learner)
            file = LearnerFile.from_bytes(data, self._match.policies[name])
            needed = {
                k: x for k, x in file.tensors.items() if k.startswith(("critics", "log_", "value_"))
            }
            critics[name] = replace(file, tensors=needed)
        numbers = share(self._config, self._work.step.shard, "sampled")
        match = replace(self._match, series="sampled", numbers=numbers)
        return self._play(calibrate, match, critics, trained.train)[0] if critics else {}

    def video(self) -> bytes | None:
        return self._play(film, replace(self._match, series="held-out", numbers=[0]))[0]

    def _score(self, **how: Any) -> Played:
        played, failed = self._play(score, replace(self._match, **how))
        return played.model_copy(update={"failed_episodes": failed})

    def _play(
        self, function: Callable[..., T], match: Match, *more: Any
    ) -> tuple[T, list[FailedEpisode]]:
        flags = f" --round {self._round}" + (" --baseline" if match.baseline else "")
        flags += "" if match.scenario is None else f" {shlex.quote(f'--scenario={match.scenario}')}"
        return skipping_failures(
            lambda skip: self._workers.call(function, self._config, match, skip, *more),
            self._config.env.max_failed_episodes,
            lambda episode: self._run.playback_command(self._work.step, episode) + flags,
        )


def _basis(config: Config, simulator: str) -> str:
    """A hash of all that a score depends on, apart from the policy."""
    neutral = ("isolate", "step_timeout", "max_failed_episodes", "on_change", "files")
    env = {key: x for key, x in config.effective_settings()["env"].items() if key not in neutral}
    scored = config.train.policies and sorted(config.train.policies)
    episodes = config.evaluate.episodes
    return fingerprint([env, simulator, config.imports, config.seed, episodes, scored])
