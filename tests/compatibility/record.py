"""Stores a small run of each kind, for `test_stored_runs.py`. Run it once for a new format.

From `tests`: PYTHONPATH=.:../benchmarks python compatibility/record.py
"""

import json
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
from runs import command, rows, summary, tiny, train

from tqcflow.stages import load_policy
from tqcflow.stages.promotion.pin import pin
from tqcflow.stages.store import log
from tqcflow.stages.store.entries import FORMAT
from tqcflow.stages.store.run import Run

KINDS = {
    "continuous": tiny().evaluation(
        scenarios={"paid": {"bonus": 1}}, baseline="hooks:follow", shards=2
    ),
    "discrete": tiny("Chooser").training(prioritized=True, n_step=2),
    "gru": tiny("Nested").policies(recurrent="gru", memory_size=4),
    "lstm": tiny("Chooser").policies(recurrent="lstm", memory_size=4),
    "agents": tiny("zoo:Shifts", odd_one="b").environment(
        policy_mapping={"a": "crew", "b": "boss"}
    ),
}


def actions(run, observations):
    """Round 2's, by policy."""
    spaces, found = Run.existing(run).state.spaces, {}
    for name, own in observations.items():
        policy, space = load_policy(run, 2, name), spaces[name]
        mask = np.ones(sum(space.discrete.n)) if space.discrete else None
        found[name] = [
            space.action.flatten(
                policy.act(space.observation.unflatten(np.array(x)), action_mask=mask)
            ).tolist()
            for x in own
        ]
    return found


def main():
    archive = Path(__file__).absolute().parent / f"format-{FORMAT}"
    assert not archive.with_suffix(".zip").exists(), "a stored format is never recorded again"
    log.SNAPSHOT_EVERY = 7
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for kind, config in KINDS.items():
            train(config, kind)
            if kind == "continuous":
                Path("log.csv").write_text("obs,action,reward,terminated\n0.5,0.5,0,1\n")
                command("import", kind, "log.csv")
                pin(Run.existing(kind), 1)
            train(config, kind)
            shown = summary(kind)
            sizes = {
                name: own.observation.size for name, own in Run.existing(kind).state.spaces.items()
            }
            seen = {
                name: rows(kind)["obs"][:4].tolist() if len(sizes) == 1 else [[0.5] * n]
                for name, n in sizes.items()
            }
            expected = {"show": shown, "observations": seen, "actions": actions(kind, seen)}
            Path(f"{kind}.json").write_text(json.dumps(expected))
        shutil.make_archive(str(archive), "zip")


if __name__ == "__main__":
    main()
