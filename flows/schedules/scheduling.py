"""`tqcflow schedule`: store the config once, deploy the flows, and serve them if need be."""

import os
from collections.abc import Mapping
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import prefect
from prefect.client.schemas.schedules import CronSchedule
from prefect.schedules import Cron

from ...stages.engine.warm_start import begin
from ...stages.errors import InputError
from ..execution.request import Extent, prepare
from ..scheduled import scheduled_flow
from ..server.deployments import deployment, require_pool, require_server
from ..stage import stage_flow
from ..ui.artifacts import refresh_summary
from ..ui.logs import logger
from ..ui.names import run_key
from .alerts import active_alerts, create_alerts, find_block


def schedule(
    source: str | None,
    run: str,
    overrides: Mapping[str, Any],
    runner: str,
    extent: Extent,
    cron: str,
    timezone: str,
    work_pool: str | None,
    notify: str | None,
) -> None:
    """Scheduling a run again replaces its schedule."""
    _check_cron(cron, timezone)
    require_server("A schedule")
    if work_pool:
        require_pool(work_pool, "--work-pool")
    block = find_block(notify) if notify else None
    with prepare(source, run, overrides, runner) as prepared:
        url = prepared.runner.run.url
        begin(prepared.runner.run, prepared.config, prepared.spaces)
        refresh_summary(prepared.runner.run)

    name = run_key(url)
    shared = {"run": url, "runner": runner}
    nightly = deployment(
        scheduled_flow,
        name,
        work_pool,
        schedule=Cron(cron, timezone=timezone, slug="tqcflow"),
        parameters=shared | {"more": extent.more, "max_time": extent.max_time},
    )
    reruns = deployment(stage_flow, name, work_pool, parameters=shared | {"stage": "evaluate"})
    identity, _ = (each.apply(_sync=True) for each in (nightly, reruns))  # pyright: ignore
    _resume(identity)
    if block:
        create_alerts(url, identity, block)
    elif alerts := active_alerts(url):
        logger.info(
            "The alerts of an earlier --notify stay on. To end them, delete these automations in "
            "the UI: %s.",
            ", ".join(alerts),
        )
    logger.info(
        "Deployed %s/%s: %d more rounds of %s at %r (%s). To rerun a stage, run %s/%s.",
        *(scheduled_flow.name, name, extent.more, url, cron, timezone, stage_flow.name, name),
    )
    if not work_pool:
        logger.info("Serving them until you stop this command.")
        os.environ["PYTHONSAFEPATH"] = "1"  # or a simulator named pendulum.py would break Prefect
        # The schedule stays on, so that a night without this process counts as missed.
        prefect.serve(nightly, reruns, pause_on_shutdown=False, print_starting_message=False)


def _resume(identity: UUID) -> None:
    """Deploying again leaves a pause in place, and the schedule would then never run."""
    with prefect.get_client(sync_client=True) as client:
        found = client.read_deployment(identity)
        paused = [each for each in found.schedules if not each.active]
        for each in paused:
            client.update_deployment_schedule(identity, each.id, active=True)
        if found.paused:
            client.resume_deployment(identity)
    if paused or found.paused:
        logger.info("The schedule was paused, and is now on again.")


def _check_cron(cron: str, timezone: str) -> None:
    try:
        ZoneInfo(timezone)
    except (KeyError, OSError, ValueError):
        raise InputError(f"--timezone {timezone} is unknown. Write it like Europe/Paris.") from None
    try:
        CronSchedule(cron=cron, timezone=timezone)
    except ValueError:
        raise InputError(
            f'--cron {cron!r} is not valid. "0 2 * * *" is each day at 02:00.'
        ) from None
