"""Telling trackers of each round, in the background, so that one that is down stops nothing."""

import logging
import threading
import time
from contextvars import copy_context
from importlib.util import find_spec

from ..config.model import TrackConfig
from ..config.secrets import sanitize, secret_names, without_credentials
from ..lazy import extra
from ..store.run import Run
from .mlflow import MLflow
from .tensorboard import TensorBoard, require_folder

_LAST_WAIT = 60.0  # seconds

logger = logging.getLogger("tqcflow")


def require_libraries(settings: TrackConfig) -> None:
    require_folder(settings.tensorboard or "")
    for key, module in ("tensorboard", "tensorboardX"), ("mlflow", "mlflow"):
        if getattr(settings, key) and not find_spec(module):
            extra(module, key, f"track.{key}")


class Trackers:
    """Each first catches up with whatever of the run it lacks."""

    def __init__(self, run: Run) -> None:
        settings = run.config().track
        self._closing = False
        self._url = run.url
        self._secrets = secret_names(run.config())
        self._threads: dict[threading.Thread, threading.Event] = {}
        for key, kind in ("tensorboard", TensorBoard), ("mlflow", MLflow):
            if address := getattr(settings, key):
                due = threading.Event()
                arguments = (self._follow, key, kind(address), due)
                thread = threading.Thread(target=copy_context().run, args=arguments, daemon=True)
                self._threads[thread] = due
                thread.start()

    def notify(self) -> None:
        for due in self._threads.values():
            due.set()

    def close(self) -> None:
        self._closing = True
        deadline = time.monotonic() + _LAST_WAIT
        self.notify()
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _follow(self, key: str, tracker: TensorBoard | MLflow, due: threading.Event) -> None:
        run, failing, last = None, False, False
        while not last:
            due.clear()
            last = self._closing
            try:
                run = run or Run.existing(self._url)  # its own, which no other thread changes
                run.log.refresh()
                tracker.catch_up(run)
                failing = False
            except Exception as error:
                if not failing:
                    words = map(without_credentials, sanitize(str(error), self._secrets).split())
                    cause = " ".join(words)[:300]
                    logger.warning("track.%s failed, and will catch up later: %s", key, cause)
                failing = True
            if not last:
                due.wait()
