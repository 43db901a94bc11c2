"""All that one shard plays with one round's checkpoint."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from ..config.model import Config
from ..envs.adapters.cases import corners_of
from ..envs.playing.failures import skipping_failures
from ..envs.playing.scoring import Match, fixed_share, score
from ..envs.processes.inspection import describe_simulator, policy_spaces
from ..envs.processes.worker_pool import Workers
from ..errors import InputError, SimulatorError
from ..plan.surveyed import surveyed
from ..policy.loading import policies_after
from ..policy.policy_file import LearnerFile
from ..store.results import BiasSums, FailedEpisode, Margin, Played, Results, Study, Trace
from ..store.run import Assignment, Run
from . import margins
from .bias import measure_bias
from .contrasts import compared
from .traces import Picked, trace
from .video import FILMING, film

T = TypeVar("T")


class Matches:
    def __init__(self, run: Run, work: Assignment, workers: Workers, round: int) -> None:
        self._run, self._work, self._workers, self._round = run, work, workers, round
        self._config = config = work.config
        workers.renew(config)
        spaces = workers.call(policy_spaces, config)
        run.check_spaces(spaces, only_to_play=True)
        policies = policies_after(run, round, config, spaces)
        self._match = Match(policies, fixed_share(config, work.step.shard))

    def fixed_seeds(self) -> Results:
        """The shard's share of the deciding seeds, and of the held-out ones."""
        results = self.results(self._match.numbers)
        held_out = self._score(replace(self._match, series="held-out"))
        return results.model_copy(update={"held_out": held_out})

    def results(self, numbers: range, series: str = "evaluation", corners: bool = True) -> Results:
        """These episodes in every scenario and at the corners, by the policy and the baseline."""
        settings, ours, theirs = self._config.evaluate, {}, {}
        at_corners = corners_of(self._config) if corners else []
        for scenario in None, *settings.scenarios, *at_corners:
            match = replace(self._match, numbers=numbers, series=series, scenario=scenario)
            with_baseline = bool(settings.baseline)
            if scenario in at_corners:
                with_baseline = any(limit.uses_baseline for limit in settings.limits.values())
                # The fixed seeds only pick, so all corners together cost two scores.
                if series == "evaluation":
                    most = math.ceil(2 * settings.episodes / len(at_corners))
                    match = replace(match, numbers=numbers[: max(most - numbers.start, 0)])
            ours[scenario] = self._score(match)
            if with_baseline:
                theirs[scenario] = self._score(replace(match, baseline=True))
        return Results.of(self._round, ours, theirs)

    def trace(self, picked: Picked, series: str) -> Trace:
        numbers = range(picked.number, picked.number + 1)
        match = replace(self._match, numbers=numbers, series=series, scenario=picked.scenario)
        (total, ours), _ = self._play(trace, match)
        has_baseline = self._config.evaluate.baseline
        return Trace(
            kind=picked.kind,
            episode=f"{series}-{picked.number}",
            seed=match.seed(self._config, picked.number),
            scenario=picked.scenario,
            repeats=abs(total - picked.total_reward) <= 1e-6 * abs(total),
            policy=ours,
            baseline=self._play(trace, replace(match, baseline=True))[0][1] if has_baseline else {},
        )

    def study(self, results: Results, series: str, confirmed: bool) -> Study:
        study = compared(results.scores, results.baseline) if results.baseline else Study()
        agents = self._workers.call(describe_simulator, self._config).spaces
        if not confirmed or len(agents) > 1 or len(self._match.spaces) > 1:
            return study
        ((policy, spaces),) = self._match.spaces.items()
        numbers = range(margins.margin_episodes(results))
        limits = self._config.evaluate.limits
        sides = [
            replace(self._match, numbers=numbers, series=series, baseline=baseline)
            for baseline in (False, True)[: 2 if results.baseline else 1]
        ]

        def margin(name: str, played: list[Played | None]) -> Margin:
            ours, *theirs = (margins.metrics(x, limits) if x else {} for x in played)
            return Margin(name=name, policy=ours, baseline=theirs[0] if theirs else {})

        usual = results.part(numbers)
        found = [margin(margins.AS_CONFIRMED, [usual.scores, usual.baseline])]
        for name, each in margins.disturbances(spaces, results.scores.ranges.get(policy)).items():
            played = [self._try(score, replace(x, disturbance=each)) for x in sides]
            found.append(margin(name, played))
        ours, *theirs = (self._try(margins.steps, each) for each in sides)
        responses = [*margins.responses(ours, theirs[0] if theirs else None)] if ours else []
        more = {"margin_episodes": len(numbers), "margins": found, "responses": responses}
        return study.model_copy(update=more)

    def _try(self, function: Callable[..., T], match: Match) -> T | None:
        """None if an episode fails. What only informs must not stop a confirmation."""
        try:
            return self._workers.call(function, self._config, match, ())
        except (SimulatorError, InputError):
            return None

    def calibration(self) -> dict[str, list[BiasSums]]:
        """Empty if the critics are pruned, or learn other rewards than the simulator's."""
        run = self._run
        this_round = self._run.state.rounds[self._round - 1]
        collected = run.config(this_round.config_of("rollout"))
        trained = run.config(this_round.config_of("train"))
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
        numbers = fixed_share(self._config, self._work.step.shard, one_in=5)
        trained = surveyed(trained, run.state.survey_for(self._round))
        plans = {name: this_round.train.plan_of(name) for name in critics}

        match = replace(self._match, series="sampled", numbers=numbers)
        return self._play(measure_bias, match, critics, plans, trained)[0] if critics else {}

    def video(self) -> bytes | None:
        match = replace(self._match, series="held-out", numbers=range(1))
        return self._play(film, match, config=self._config.with_arguments(FILMING))[0]

    def _score(self, match: Match) -> Played:
        """`env.max_failed_episodes` is meant for a score, so it applies to each such stretch."""
        numbers, parts = match.numbers, []
        tolerant = self._config.env.max_failed_episodes
        size = self._config.evaluate.episodes if tolerant else len(numbers) or 1
        for start in range(0, len(numbers) or 1, size):
            stretch = replace(match, numbers=numbers[start : start + size])
            played, failed = self._skipping(partial(self._spread, stretch), stretch)
            parts.append(played.model_copy(update={"failed_episodes": failed}))
        return parts[0].followed_by(parts[1:])

    def _play(
        self, function: Callable[..., T], match: Match, *more: Any, config: Config | None = None
    ) -> tuple[T, list[FailedEpisode]]:
        config = config or self._config.in_scenario(match.scenario)
        return self._skipping(
            lambda skip: self._workers.call(function, config, match, skip, *more), match
        )

    def _spread(self, match: Match, skip: set[str]) -> Played:
        config = self._config.in_scenario(match.scenario)

        def play(workers: Workers, numbers: range) -> Played:
            return workers.call(score, config, replace(match, numbers=numbers), skip)

        first, *rest = self._workers.spread(play, match.numbers, config)
        return first.followed_by(rest)

    def _skipping(
        self, play: Callable[[set[str]], T], match: Match
    ) -> tuple[T, list[FailedEpisode]]:
        flags = f" --round {self._round}{match.flags}"
        return skipping_failures(
            play,
            self._config.env.max_failed_episodes,
            lambda episode: self._run.playback_command(self._work.step, episode) + flags,
        )
