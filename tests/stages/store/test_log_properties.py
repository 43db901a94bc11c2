"""The log as a state machine: stale writers, reruns, pins, forks and gc, against a plain model."""

import tempfile
from contextlib import suppress

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from tqcflow.stages.config.resolve import resolve
from tqcflow.stages.config.settings import Setting
from tqcflow.stages.errors import InputError
from tqcflow.stages.maintenance.fork import fork
from tqcflow.stages.maintenance.gc import collect_garbage
from tqcflow.stages.maintenance.verify import verify
from tqcflow.stages.promotion.pin import pin
from tqcflow.stages.spaces.definitions import Discrete, Spaces
from tqcflow.stages.store import log
from tqcflow.stages.store.entries import Checkpoint, File, Rollout, Samples, Train
from tqcflow.stages.store.publishing import publish
from tqcflow.stages.store.run import Run
from tqcflow.stages.store.steps import Outcome, Step

CONFIG = resolve(
    [Setting("env.id", "Any-v0"), Setting("rollout.shards", 2), Setting("evaluate.every", 999)]
)
TWO = Discrete(n=(2,), start=(0,))


def produce(work, variant):
    """A manifest and its files. Like a stage's, they are a function of the inputs."""
    step, data = work.step, f"{work.step} {work.inputs} {variant}".encode()
    shared = {"round": step.round, "config": work.digest, "inputs": work.inputs, "seconds": {}}
    if step.stage == "rollout":
        file = File.of(data, f"samples/{step.round:06d}-rollout-{step.shard}", ".parquet")
        manifest = Rollout(
            **shared, shard=step.shard, shards=2, random=True, samples={"default": Samples(file=file, rows=1)},
            spaces={"default": Spaces(observation=TWO, action=TWO)}, env_steps=1, episode_count=1, total_reward=0, episodes=[],
        )  # fmt: skip
        return manifest, {file: data}
    own = {
        part: File.of(data, f"checkpoints/{step.round:06d}-train-{part}", ".x")
        for part in ("policy", "learner")
    }
    manifest = Train(
        **shared,
        checkpoint={"default": Checkpoint(**own)},
        digest="",
        updates=1,
        metrics={},
        learner="",
    )
    return manifest, dict.fromkeys(own.values(), data)


class LogMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.forks = tempfile.TemporaryDirectory(), 0
        self.run = Run.for_writing(f"{self.folder.name}/0")
        self.run.configure(CONFIG)
        self.pending, self.closed, self.pinned = [], {}, None

    def teardown(self):
        self.folder.cleanup()

    def prepare(self, step, variant):
        writer = Run.existing(self.run.url)
        work = writer.assign(step)
        return writer, work, *produce(work, variant)

    def next_step(self, choice):
        state = self.run.log.refresh()
        shards = (Step("rollout", state.last_trained + 1, shard) for shard in (0, 1))
        steps = [s for s in shards if not state.has(s)] or [Step("train", state.last_trained + 1)]
        return steps[choice % len(steps)]

    @rule(steps=st.integers(1, 4))
    def work_calmly(self, steps):
        for _ in range(steps):
            writer, *result = self.prepare(self.next_step(0), 0)
            assert publish(writer, *result) is Outcome.COMMITTED

    @rule(choice=st.integers(0, 1), variant=st.integers(0, 1))
    def begin_a_step(self, choice, variant):
        self.pending.append(self.prepare(self.next_step(choice), variant))

    @precondition(lambda self: self.run.state.last_trained)
    @rule(
        back=st.integers(0, 1),
        stage=st.sampled_from(["rollout", "train"]),
        variant=st.integers(0, 2),
    )
    def begin_a_rerun(self, back, stage, variant):
        self.pending.append(
            self.prepare(
                Step(stage, max(self.run.state.last_trained - back, 1), rerun=True), variant
            )
        )

    @precondition(lambda self: self.pending)
    @rule(
        choice=st.integers(0, 9),
        meanwhile=st.sampled_from(["nothing", "gc", "a race and gc", "death"]),
    )
    def finish(self, choice, meanwhile):
        """Others act between its storing of files and its commit."""
        writer, *result = self.pending.pop(choice % len(self.pending))
        commit = writer.log.commit

        def interrupted(decide):
            if "race" in meanwhile:
                self.work_calmly(4)
            if "gc" in meanwhile:
                collect_garbage(self.run)
            if meanwhile == "death":
                raise SystemExit
            return commit(decide)

        writer.log.commit = interrupted
        with suppress(SystemExit, InputError):  # the latter for a pinned round's rerun
            publish(writer, *result)

    @precondition(lambda self: self.run.state.last_trained)
    @rule(back=st.integers(0, 1), lift=st.booleans())
    def promote(self, back, lift):
        number = max(self.run.state.last_trained - back, 1)
        pin(self.run, None if lift else number)
        self.pinned = None if lift else (number, self.run.state.trained(number).files())

    @precondition(lambda self: self.run.state.last_trained)
    @rule(back=st.integers(0, 1))
    def go_on_in_a_fork(self, back):
        number, self.forks = max(self.run.state.last_trained - back, 1), self.forks + 1
        forked = fork(self.run, number, f"{self.folder.name}/{self.forks}")
        assert list(forked.state.rounds) == list(self.run.state.rounds)[:number]
        self.closed = {n: kept for n, kept in self.closed.items() if n < number}
        self.run, self.pending, self.pinned = forked, [], None

    @rule()
    def gc(self):
        collect_garbage(self.run)
        needed, newest = {file.path for file in self.run.state.files()}, len(self.run.state.rounds)
        for folder in "samples", "checkpoints":
            assert all(
                f"{folder}/{n}" in needed or int(n[:6]) >= newest
                for n in self.run.store.names(folder)
            )

    @invariant()
    def nothing_is_lost_rewritten_or_built_on_old_inputs(self):
        state = self.run.log.refresh()
        assert Run.existing(self.run.url).state == state
        assert verify(self.run)[1] == []
        for own in state.rounds:
            for manifest in filter(None, [*own.shards, own.train]):
                assert manifest.inputs == state.inputs(manifest.kind, own.number)
            if own.number < len(state.rounds):
                assert self.closed.setdefault(own.number, own.model_dump()) == own.model_dump()
        if self.pinned:
            assert (
                state.promoted_round,
                state.trained(state.promoted_round).files(),
            ) == self.pinned


@pytest.mark.slow
def test_the_log(monkeypatch):
    monkeypatch.setattr(log, "SNAPSHOT_EVERY", 5)
    LogMachine.TestCase.settings = settings(max_examples=40, stateful_step_count=25)
    LogMachine.TestCase().runTest()
