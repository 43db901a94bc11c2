"""A run's points as a run in MLflow's experiment `tqcflow`."""

import json
import os
import re
from importlib import import_module

from ..config.model import fingerprint
from ..config.secrets import expand
from ..config.settings import flatten
from ..store.run import Run
from .points import points_from, tracked_name

_EXPERIMENT, _IDENTITY, _SENT = "tqcflow", "tqcflow.id", "tqcflow.sent"
_METRICS_AT_ONCE, _PARAMS_AT_ONCE = 900, 100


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
        self._id = self._id or self._find_or_create(run)
        sent = tuple(json.loads(client.get_run(self._id).data.tags.get(_SENT, "[0, 0]")))
        for points in (each for each in points_from(run.state, sent[0]) if each.place > sent):
            metrics = [
                entities.Metric(_name(name), value, int(1000 * points.time), points.step)
                for name, value in points.figures.items()
            ]
            for start in range(0, len(metrics), _METRICS_AT_ONCE):
                client.log_batch(self._id, metrics[start : start + _METRICS_AT_ONCE])
            client.set_tag(self._id, _SENT, json.dumps(points.place))
        client.update_run(self._id, status="FINISHED")  # as far as the run has come

    def _find_or_create(self, run: Run) -> str:
        client, identity = self._client, fingerprint([run.url, run.state.created])
        found = client.get_experiment_by_name(_EXPERIMENT)
        experiment = found.experiment_id if found else client.create_experiment(_EXPERIMENT)
        if earlier := client.search_runs([experiment], f"tags.`{_IDENTITY}` = '{identity}'"):
            return earlier[0].info.run_id
        tags = {_IDENTITY: identity, "tqcflow.run": run.url}
        made = client.create_run(experiment, tags=tags, run_name=tracked_name(run.url)).info.run_id
        settings = flatten(run.config().effective_settings())
        params = [self._entities.Param(x.key, json.dumps(x.value)[:500]) for x in settings]
        for start in range(0, len(params), _PARAMS_AT_ONCE):
            client.log_batch(made, params=params[start : start + _PARAMS_AT_ONCE])
        return made


def _name(name: str) -> str:
    """In the letters that MLflow allows. A hash keeps apart the names that this would merge."""
    plain = re.sub(r"[^\w/-]|(?<=/)/", "_", name)[:200].rstrip("/")
    return plain if plain == name else f"{plain}-{fingerprint(name)[:4]}"
