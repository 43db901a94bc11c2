"""Each promotion decision as a Prefect event, for automations to act on."""

import uuid

from prefect.events import emit_event

from ...stages.store.entries import Evaluation
from .names import run_key, short_name


def resource_id(url: str) -> str:
    return f"tqcflow.run.{run_key(url)}"


def announce(url: str, evaluation: Evaluation) -> None:
    kinds = ["promoted" if evaluation.promoted else "rejected"]
    for kind in kinds + ["regressed"] * evaluation.regressed:
        emit_event(
            f"tqcflow.{kind}",
            {"prefect.resource.id": resource_id(url), "prefect.resource.name": short_name(url)},
            payload={
                "run": url,
                "round": evaluation.round,
                "mean": evaluation.scores.mean,
                "reason": evaluation.reason,
            },
            # Two flows that see one decision send one event.
            id=uuid.uuid5(uuid.NAMESPACE_URL, f"{url} {evaluation.time} {kind}"),
        )
