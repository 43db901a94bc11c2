"""A Prefect task for each step."""

from collections.abc import Sequence

from prefect import task
from prefect.cache_policies import NO_CACHE

from ..stages.session import Session
from ..stages.store.steps import Outcome, Step
from .logs import logger


def run_steps(session: Session, steps: Sequence[Step]) -> list[Outcome]:
    """Run the steps of one stage at once."""
    first = steps[0]

    # The store decides what is done, so Prefect must never answer from a cache.
    @task(name=first.stage, cache_policy=NO_CACHE, persist_result=False)
    def stage(round: int, shard: int) -> Outcome:
        step = next(step for step in steps if step.shard == shard)
        outcome = session.execute(step)
        if outcome is not Outcome.COMMITTED:
            logger.info("%s %s.", str(step).capitalize(), outcome)
        return outcome

    tasks = [(stage.with_options(task_run_name=str(step)), step) for step in steps]
    if len(steps) == 1:
        return [tasks[0][0](first.round, first.shard)]
    futures = [named.submit(step.round, step.shard) for named, step in tasks]
    try:
        return [future.result() for future in futures]
    except BaseException:
        session.workers.close()  # or the flow would wait for the other shards
        raise
