"""Training from plain Python or a notebook, without Prefect."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from .config.files import read_file
from .config.given import PartialConfig, given_settings
from .config.model import Config
from .config.resolve import resolve
from .config.settings import Setting, flatten
from .engine.judging import probe_steps, review_steps
from .engine.loop import follow
from .engine.opening import open_run
from .engine.planner import Goal, Planner, require_collecting
from .engine.warm_start import begin
from .errors import InputError
from .policy.export import export_policy
from .promotion.announcements import Watcher
from .report.summary import summarize, summarize_round
from .report.tracking import Trackers
from .store.steps import Step

if TYPE_CHECKING:
    from .evaluate.single_episode import Playback


class TQCConfig(PartialConfig):
    """Settings for a run. Each method changes only what it is given, and returns the config.

    Whatever is not given comes from the preset, or on an existing run from its stored config.
    Values are checked together, by `validate` and `build`.
    """

    @classmethod
    def from_file(cls, path: str | Path) -> Self:
        """The settings in a YAML, TOML or JSON file."""
        return cls()._apply(read_file(Path(path)))

    def general(self, **settings: Any) -> Self:
        """Set a key of no section, such as `seed` or `rounds`, or any key by its dotted name."""
        return self._apply([*flatten(settings)])

    def environment(self, id: Any = None, **settings: Any) -> Self:
        """Set keys of `env`. `id` is a name, a class, a function, or an environment to copy."""
        return self.general(env=settings if id is None else {"id": id, **settings})

    def rollouts(self, **settings: Any) -> Self:
        """Set keys of `rollout`."""
        return self.general(rollout=settings)

    def policies(self, **settings: Any) -> Self:
        """Set keys of `policy`."""
        return self.general(policy=settings)

    def training(self, **settings: Any) -> Self:
        """Set keys of `train`."""
        return self.general(train=settings)

    def evaluation(self, **settings: Any) -> Self:
        """Set keys of `evaluate`."""
        return self.general(evaluate=settings)

    def tracking(self, **settings: Any) -> Self:
        """Set keys of `track`."""
        return self.general(track=settings)

    def resources(self, stage: str, **settings: Any) -> Self:
        """Set keys of `run_on.rollout`, `run_on.train` or `run_on.evaluate`."""
        return self.general(run_on={stage: settings})

    def validate(self) -> Self:  # pyright: ignore[reportIncompatibleMethodOverride]
        """Raise a ValueError that names every wrong setting. The simulator may be named later."""
        resolve([*given_settings(self), Setting("env.id", self.env.id or "not named yet")])
        return self

    def build(self, run: str | Path | None = None) -> "TQC":
        """An algorithm that trains the run at this path or URL; by default a new one in `runs/`."""
        return TQC(self, run)


class TQC:
    """Trains the run at `run`, continuing it if it exists. Close it to end its workers.

    What has been changed in `config` applies from the next round on.
    """

    def __init__(self, config: TQCConfig, run: str | Path | None = None) -> None:
        from .engine.runner import LocalRunner  # only now, since Windows can only read runs

        self._run, resolved = open_run(config, run)
        self.run: str = self._run.url
        self.config = TQCConfig.model_validate(resolved.as_json())
        self._runner = LocalRunner(self._run)
        self._trackers = None
        try:
            self._configure(resolved)
            self._probe()
        except BaseException:
            self.close()
            raise

    @staticmethod
    def get_default_config() -> TQCConfig:
        return TQCConfig()

    def train(self) -> dict[str, Any]:
        """Do one round, and return it as `tqcflow show --json` lists it."""
        self._take_changes()
        number = self._run.log.refresh().last_trained + 1
        self._reach(Goal(rounds=number, evaluate_last=number == self.config.rounds))
        return summarize_round(self._run.state, self._run.state.rounds[number - 1])

    def learn(self, steps: int, *, progress_bar: bool = True) -> Self:
        """Add at least this many environment steps, unless `evaluate.stop_at` is reached first."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # without ipywidgets it says that its bar is text
            from tqdm.auto import tqdm

        if not 1 <= steps < 2**63:
            raise InputError(f"learn cannot take {steps} steps: it should be at least 1.")
        self._take_changes()
        state = self._run.log.refresh()
        config = self._run.config()
        require_collecting(config, "learn(steps)")
        before = state.steps_through(state.last_trained)

        def show() -> None:
            newest = state.round(state.last_trained)
            if scored := newest and newest.evaluation:
                bar.set_postfix(
                    {"round": scored.round, "return": scored.scores.mean}, refresh=False
                )
            bar.update(min(state.steps_through(state.last_trained) - before, bar.total) - bar.n)

        with tqdm(total=int(steps), unit=" steps", disable=not progress_bar) as bar:
            self._reach(Goal(steps=before + int(steps), stop_at=config.evaluate.stop_at), show)
        return self

    def summary(self) -> dict[str, Any]:
        """What `tqcflow show --json` prints."""
        return summarize(self._run.log.refresh())

    def play(
        self,
        round: int | None = None,
        video: str | Path | None = None,
        overrides: Mapping[str, Any] | None = None,
    ) -> "Playback":
        """One episode of the promoted round, or of another, filmed if the simulator renders."""
        from .evaluate.single_episode import play

        self._run.log.refresh()
        return play(self._run, self._runner.workers, round, overrides or {}, video, "film")

    def export(
        self,
        out: str | Path,
        round: int | None = None,
        policy: str | None = None,
        action_mask: bool = False,
        without_wrappers: bool = False,
    ) -> None:
        """Write the promoted policy as an ONNX model, as `tqcflow export` does."""
        self._run.log.refresh()
        export_policy(self._run, Path(out), round, policy, action_mask, without_wrappers)

    def close(self) -> None:
        with closing(self._runner):
            if self._trackers:
                self._trackers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _take_changes(self) -> None:
        if changed := [each for each in given_settings(self.config) if each not in self._applied]:
            self._configure(resolve(changed, self._run.config().as_json()))

    def _configure(self, config: Config) -> None:
        from .engine.runner import preflight

        begin(self._run, config, preflight(self._runner, config)[0].spaces)
        self._applied = given_settings(self.config)
        if self._trackers:
            self._trackers.close()
        self._trackers = Trackers(self._run)

    def _probe(self) -> None:
        """If the code has changed, the promoted round gets its true score at once."""
        watcher = Watcher(self._run)
        stamp = self._run.state.stamp
        self._runner.execute_all(probe_steps(self._run))
        if (promoted := self._run.state.promoted_round) and self._run.state.stamp != stamp:
            for steps in review_steps(self._run, promoted):
                self._runner.execute_all(steps)
        watcher.report()

    def _reach(self, goal: Goal, after_each_stage: Callable[[], None] = lambda: None) -> None:
        planner = Planner(self._run, goal)
        watcher = Watcher(self._run)

        def execute(steps: list[Step]) -> None:
            self._runner.execute_all(steps)
            watcher.report()
            after_each_stage()
            if self._trackers and steps[0].stage != "rollout":
                self._trackers.notify()

        follow(
            planner.next_steps,
            planner.steps_ahead,
            execute,
            self._runner.execute_all,
            self._runner.interrupt,
        )
