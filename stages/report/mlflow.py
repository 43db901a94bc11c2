"""A run's points as a run in MLflow."""

import json
import os
import re
from importlib import import_module
from itertools import count
from typing import Any

from ..config.model import fingerprint
from ..config.secrets import expand, without_passwords
from ..config.settings import flatten
from ..store.run import Run
from .points import points_from, tracked_name

_IDENTITY, _SENT = "tqcflow.id", "tqcflow.sent"
_METRICS_AT_ONCE, _SETTINGS_AT_ONCE = 900, 100


class MLflow:
    """A tag says how far it has been sent. What a kill makes us send again, a server keeps once."""

    def __init__(self, address: str) -> None:
        self._address, self._id = address, None

    def catch_up(self, run: Run) -> None:
        # Its client would otherwise try for minutes. We try again after the next round.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
        self._client = client = import_module("mlflow").MlflowClient(expand(self._address))
        self._entities = entities = import_module("mlflow.entities")
        # It is looked up again after a failure, because someone may have deleted it.
        self._id, known = None, self._id
        found = client.get_run(known or self._find_or_create(run))
        self._send_settings(run, found)
        identity = found.info.run_id
        sent = tuple(json.loads(found.data.tags.get(_SENT, "[0, 0]")))
        for points in (each for each in points_from(run.state, sent[0]) if each.place > sent):
            metrics = [
                entities.Metric(_name(name), value, int(1000 * points.time), points.step)
                for name, value in points.metrics.items()
            ]
            for start in range(0, len(metrics), _METRICS_AT_ONCE):
                client.log_batch(identity, metrics[start : start + _METRICS_AT_ONCE])
            client.set_tag(identity, _SENT, json.dumps(points.place))
        client.update_run(identity, status="FINISHED")  # as far as the run has come
        self._id = identity

    def _send_settings(self, run: Run, found: Any) -> None:
        """A parameter cannot change in MLflow, so a later value is the tag `now.KEY`."""
        settings = flatten(without_passwords(run.config().effective_settings()))
        values = {each.key: json.dumps(each.value)[:500] for each in settings}
        first, tags = found.data.params, found.data.tags
        params = [self._entities.Param(key, x) for key, x in values.items() if key not in first]
        changes = [
            self._entities.RunTag(f"now.{key}", value)
            for key, value in values.items()
            if tags.get(f"now.{key}", first.get(key, value)) != value
        ]
        for kind, items in ("params", params), ("tags", changes):
            for start in range(0, len(items), _SETTINGS_AT_ONCE):
                batch = {kind: items[start : start + _SETTINGS_AT_ONCE]}
                self._client.log_batch(found.info.run_id, **batch)

    def _find_or_create(self, run: Run) -> str:
        client = self._client
        identity = fingerprint([run.url, run.state.created])
        experiment = self._experiment()
        if earlier := client.search_runs([experiment], f"tags.`{_IDENTITY}` = '{identity}'"):
            return earlier[0].info.run_id
        tags = {_IDENTITY: identity, "tqcflow.run": run.url}
        return client.create_run(experiment, tags=tags, run_name=tracked_name(run.url)).info.run_id

    def _experiment(self) -> str:
        """A deleted one keeps its name, so the next gets a number."""
        name = stem = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "tqcflow"
        numbers = count(2)
        while (
            found := self._client.get_experiment_by_name(name)
        ) and found.lifecycle_stage != "active":
            name = f"{stem}-{next(numbers)}"
        return found.experiment_id if found else self._client.create_experiment(name)


def _name(name: str) -> str:
    """In the letters that MLflow allows. A hash keeps apart the names that this would merge."""
    plain = re.sub(r"[^\w/-]|(?<=/)/", "_", name)[:200].rstrip("/")
    return plain if plain == name else f"{plain}-{fingerprint(name)[:4]}"
