"""What a run is called in Prefect."""

import re

from ...stages.config.model import fingerprint
from ...stages.store.steps import Step


def short_name(url: str) -> str:
    """The last part of its address, without what Prefect forbids in names or would format."""
    return re.sub(r"[^\w.-]+", "-", url.rstrip("/").rpartition("/")[2]).strip("-") or "run"


def run_key(url: str) -> str:
    """Unique to the address, and fit to be an artifact's key or part of a resource id."""
    slug = re.sub(r"[^a-z0-9]+", "-", short_name(url).lower()).strip("-")[:40]
    return f"{slug or 'run'}-{fingerprint(url)[:6]}"


def step_name(url: str, step: Step) -> str:
    return f"{short_name(url)}: {step}"


def name_flow_run(name: str) -> None:
    from prefect.context import FlowRunContext

    context = FlowRunContext.get()
    assert context
    assert context.flow_run
    context.flow_run.name = name
    context.client.set_flow_run_name(context.flow_run.id, name)  # pyright: ignore
