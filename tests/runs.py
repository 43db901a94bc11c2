"""Making small runs, and looking into them."""

import json
import subprocess
import sys
from pathlib import Path

from tqcflow.flows.cli import app
from tqcflow.stages import SampleBatch, TQCConfig
from tqcflow.stages.batches.parquet import from_parquet
from tqcflow.stages.config.given import given_settings
from tqcflow.stages.report.summary import summarize
from tqcflow.stages.store.run import Run

TQCFLOW = str(Path(sys.executable).with_name("tqcflow"))
TINY = {
    "rollout.steps": 20,
    "rollout.random_steps": 20,
    "rollout.baseline_steps": None,
    "policy.hidden": [16],
    "train.critic_hidden": [16],
    "train.n_quantiles": 5,
    "train.minibatch_size": 16,
    "train.updates": 10,
    "train.threads": 1,
    "evaluate.episodes": 2,
}
TINY_FLAGS = [f"--set={key}={json.dumps(value)}" for key, value in TINY.items()]


def tiny(simulator="Target", **kwargs):
    """A config that trains in milliseconds, on one of `simulators` or on a registered id."""
    name = simulator if "-v" in simulator or ":" in simulator else f"simulators:{simulator}"
    return TQCConfig().general(**TINY).environment(name, kwargs=kwargs)


def classic(simulator="Target", **kwargs):
    return tiny(simulator, **kwargs).training(recipe="classic")


def train(config, run, rounds=1):
    with config.build(run) as algorithm:
        return [algorithm.train() for _ in range(rounds)]


def summary(run):
    return summarize(Run.existing(run).state)


def digests(run):
    return [own["digest"] for own in summary(run)["rounds"]]


def rows(run, round=1):
    store, paths = Run.existing(run).store, summary(run)["rounds"][round - 1]["samples"]
    return SampleBatch.concatenate([from_parquet(store.read(path))[0] for path in paths])


def entries(run, kind):
    everything = (json.loads(path.read_text()) for path in sorted(Path(run, "log").glob("*.json")))
    return [entry for entry in everything if entry["kind"] == kind]


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def tqcflow(*arguments, status=0, **options):
    """Run the command, and check its exit status."""
    command = [TQCFLOW, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == status, done.stderr
    return done


def command(*arguments):
    """Run the command in this process, which is quicker. An error is raised, not printed."""
    function, bound, _ = app.parse_args([*map(str, arguments)], exit_on_error=False)
    function(*bound.args, **bound.kwargs)


def is_running(pid):
    listed = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return listed.stdout.strip()[:1] not in ("", "Z")


def saved(config, name="config.json"):
    """A config file with what the builder was given."""
    Path(name).write_text(json.dumps({s.key: s.value for s in given_settings(config)}))
    return name


def flow_runs(prefect, **conditions):
    """Newest first. Without conditions, of those that have started."""
    from prefect.client.schemas.filters import FlowRunFilter

    wanted = FlowRunFilter(**conditions or {"start_time": {"is_null_": False}})
    found = prefect.read_flow_runs(flow_run_filter=wanted, sort="START_TIME_DESC")
    return sorted(found, key=lambda each: each.created, reverse=True)


def logs(prefect, flow_run):
    from prefect.client.schemas.filters import LogFilter

    found = prefect.read_logs(LogFilter(flow_run_id={"any_": [flow_run.id]}))
    return "\n".join(log.message for log in found)


def events(prefect, run):
    """The run's events so far, as sorted pairs of kind and round."""
    from tqcflow.flows.ui.events import resource_id

    wanted = {"filter": {"resource": {"id": [resource_id(str(run))]}}}
    found = prefect.request("POST", "/events/filter", json=wanted).json()["events"]
    return sorted((e["event"].removeprefix("tqcflow."), e["payload"]["round"] or 0) for e in found)


def summary_artifact(prefect, run):
    """The newest version, without Markdown's escapes."""
    from tqcflow.flows.ui.names import run_key

    found = prefect.request("GET", f"/artifacts/tqcflow-{run_key(str(run))}/latest")
    return found.json()["data"].replace("\\", "")


def learn(config, run, rounds=1):
    """Some rounds as one flow run, whose end confirms the best candidate. Returns the summary."""
    with config.build(run) as algorithm:
        for _ in range(rounds - 1):
            algorithm.train()
        return algorithm.learn(1, progress_bar=False).summary()


def certify(run, *flags):
    """Whether the command says that the round is fit."""
    try:
        command("certify", run, *flags)
    except SystemExit as stop:
        return not stop.code
    return True
