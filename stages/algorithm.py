"""Training from plain Python, a round at a time, without Prefect."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

from .config.builder import TQCConfig
from .planner import Goal, Planner
from .session import Session, open_run, preflight
from .store.steps import Step
from .store.summary import summarize_round


class TQC:
    """Trains the run at `run`, continuing it if it exists. Close it to end its workers."""

    def __init__(self, config: TQCConfig, run: str | Path | None = None) -> None:
        opened, resolved = open_run(config, run)
        self.run: str = opened.url
        self.config = TQCConfig.model_validate(resolved.as_json())
        self._session = Session(opened)
        try:
            preflight(self._session, resolved)
            opened.configure(resolved)
        except BaseException:
            self.close()
            raise

    @staticmethod
    def get_default_config() -> TQCConfig:
        return TQCConfig()

    def train(self) -> dict[str, Any]:
        """Do one round, and return it as `tqcflow show --json` lists it."""
        run = self._session.run
        number = run.log.refresh().last_trained + 1
        planner = Planner(run, Goal(rounds=number, evaluate_last=number == self.config.rounds))
        while steps := planner.next_steps():
            self._execute(steps)
        return summarize_round(run.state, run.state.rounds[number - 1])

    def close(self) -> None:
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _execute(self, steps: list[Step]) -> None:
        if len(steps) == 1:
            self._session.execute(steps[0])
            return
        with ThreadPoolExecutor(self._session.at_once) as pool:
            try:
                list(pool.map(self._session.execute, steps))
            except BaseException:
                self._session.interrupt()
                raise
