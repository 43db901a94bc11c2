"""Training from plain Python, a round at a time, without Prefect."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

from ..config.builder import TQCConfig, given_settings
from ..config.model import Config
from ..config.resolve import resolve
from ..store.news import Watcher
from ..store.steps import Step
from ..store.summary import summarize_round
from .beginning import begin
from .opening import open_run
from .planner import Goal, Planner
from .runner import LocalRunner, preflight


class TQC:
    """Trains the run at `run`, continuing it if it exists. Close it to end its workers."""

    def __init__(self, config: TQCConfig, run: str | Path | None = None) -> None:
        opened, resolved = open_run(config, run)
        self.run: str = opened.url
        self.config = TQCConfig.model_validate(resolved.as_json())
        self._runner = LocalRunner(opened)
        try:
            self._configure(resolved)
        except BaseException:
            self.close()
            raise

    @staticmethod
    def get_default_config() -> TQCConfig:
        return TQCConfig()

    def train(self) -> dict[str, Any]:
        """Do one round, and return it as `tqcflow show --json` lists it.

        What has been changed in `config` since the last round applies from this one on.
        """
        run = self._runner.run
        number = run.log.refresh().last_trained + 1
        if changed := [each for each in given_settings(self.config) if each not in self._applied]:
            self._configure(resolve(changed, run.config().as_json()))
        watcher = Watcher(run)
        planner = Planner(run, Goal(rounds=number, evaluate_last=number == self.config.rounds))
        while steps := planner.next_steps():
            self._execute(steps)
            watcher.report()
        return summarize_round(run.state, run.state.rounds[number - 1])

    def close(self) -> None:
        self._runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _configure(self, config: Config) -> None:
        begin(self._runner.run, config, preflight(self._runner, config)[0].spaces)
        self._applied = given_settings(self.config)

    def _execute(self, steps: list[Step]) -> None:
        if len(steps) == 1:
            self._runner.execute(steps[0])
            return
        with ThreadPoolExecutor(self._runner.at_once) as pool:
            try:
                list(pool.map(self._runner.execute, steps))
            except BaseException:
                self._runner.interrupt()
                raise
