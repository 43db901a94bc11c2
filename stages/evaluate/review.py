"""Playing the promoted round again, after the rules or the simulator have changed."""

from ..envs.pool import Workers
from ..store.champions import alike
from ..store.entries import Review
from ..store.run import Assignment, Run
from ..store.serving import is_review
from ..store.state import State
from ..store.steps import Outcome
from ..store.stopwatch import Stopwatch
from .playing import Matches
from .pooling import pooled


def review(run: Run, work: Assignment, workers: Workers) -> Outcome:
    step, watch = work.step, Stopwatch()
    results = Matches(run, work, workers, step.round).results()
    part = Review(
        round=step.round,
        shard=step.shard,
        config=work.digest,
        inputs=work.inputs,
        seconds=watch.seconds(),
        **results.results(),
    )

    def decide(state: State) -> Review | None:
        wanted = state.digest_for(step), state.inputs("evaluate", step.round)
        if not is_review(state, step) or wanted != (part.config, part.inputs):
            return None
        found = state.champions.review_parts | {step.shard: part}
        parts = [each for _, each in sorted(found.items()) if alike(each, part)]
        if len(parts) < work.config.evaluate.shards:
            return part
        return part.model_copy(update=pooled(parts) | {"shard": None})

    return Outcome.COMMITTED if run.log.commit(decide) else Outcome.DISCARDED
