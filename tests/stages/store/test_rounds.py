"""Old rounds are held compressed, and nobody can tell."""

import base64
import gc
import gzip
import json
import math
import re
import tracemalloc
import zlib

import pytest
from runs import command, summary, tiny, train

from tqcflow.flows.ui.summary_page import summary_page
from tqcflow.stages.engine.runner import LocalRunner
from tqcflow.stages.errors import DamagedRunError
from tqcflow.stages.maintenance import verify as upkeep
from tqcflow.stages.store import log
from tqcflow.stages.store.applying import apply
from tqcflow.stages.store.entries import ENTRY
from tqcflow.stages.store.run import Run
from tqcflow.stages.store.state import State
from tqcflow.stages.store.steps import Step


@pytest.fixture
def snapshot(run, monkeypatch):
    """Of a run of five rounds, with three of them compressed."""
    monkeypatch.setattr(log, "SNAPSHOT_EVERY", 16)
    train(tiny(), run, 5)
    return run / log.snapshot_path(16)


def rewrite(snapshot, change):
    fields = json.loads(gzip.decompress(snapshot.read_bytes()))
    fields["rounds"] = [change(own) for own in fields["rounds"]]
    snapshot.write_bytes(gzip.compress(json.dumps(fields).encode()))


def lengthen(state, run, rounds, scored_every=1):
    """Add copies of the run's first round, as if each were read from the log."""
    entries = [*map(Run.existing(run).log.read, (2, 3, 5))]
    for number in range(len(state.rounds) + 1, rounds + 1):
        for entry in entries[: 2 if number % scored_every else 3]:
            fields = entry.model_dump() | {"round": number, "promoted": number == 70}
            apply(state, ENTRY.validate_json(json.dumps(fields)))


def test_an_old_round_takes_little_memory(run):
    train(tiny(), run)
    state = State()
    lengthen(state, run, 10)
    tracemalloc.start()
    lengthen(state, run, 210)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held / 200 < 2000
    assert (state.steps_through(210), state.rows_through(210)) == (4200, 4200)


def test_an_old_round_can_be_scored_again(run, snapshot):
    opened = Run.existing(run)
    before = opened.state.rounds[0]
    with LocalRunner(opened) as runner:
        runner.execute(Step("evaluate", 1, rerun=True, overrides={"evaluate.episodes": 3}))
    assert len(before.evaluation.scores.returns) == 2
    assert len(opened.state.rounds[0].evaluation.scores.returns) == 3
    assert Run.existing(run).state == opened.state


def test_figures_that_are_not_finite_survive(run):
    train(tiny(), run)
    entry, state = Run.existing(run).log.read(2), State()
    for number in 1, 2, 3:
        apply(state, entry.model_copy(update={"round": number, "total_reward": -math.inf}))
    assert state.rounds[0].shards[0].total_reward == -math.inf


def test_another_zlibs_snapshot_is_no_damage(run, snapshot):
    def uncompressed(own):
        if isinstance(own, dict):
            return own
        plain = zlib.decompress(base64.urlsafe_b64decode(own))
        return base64.urlsafe_b64encode(zlib.compress(plain, 0)).decode()

    expected = summary(run)
    rewrite(snapshot, uncompressed)
    assert summary(run) == expected
    command("verify", run)


def test_a_round_that_does_not_unpack_is_named_as_damage(run, snapshot):
    rewrite(snapshot, lambda own: "AAAA" if isinstance(own, str) else own)
    with pytest.raises(DamagedRunError, match="Delete the files in its snapshots/ folder"):
        summary(run)
    assert [each.path for each in upkeep.verify(Run.existing(run))[1]] == [log.snapshot_path(16)]


def test_the_summary_of_a_long_run_keeps_its_scores_and_its_newest_rounds(run):
    train(tiny(), run)
    state = State()
    apply(state, Run.existing(run).log.read(1))
    lengthen(state, run, 1000, scored_every=7)
    page = summary_page(str(run), state)
    assert "**Round 70 is promoted" in page
    assert re.findall(r"(?m)^\| (\d+) \|", page) == [str(n) for n in range(1000, 950, -1)]
    returns = base64.b64decode(re.search(r"base64,([^)]+)", page)[1]).decode()
    scored, collected = (len(x.split()) - 1 for x in re.findall(r'points="([^"]+)"', returns))
    assert scored == 1000 // 7
    assert collected < 260
