"""Each promotion decision as a Prefect event, for automations to act on."""

import uuid
from typing import Any

from prefect.events import emit_event

from ...stages.store.entries import Evaluation, Pin
from ...stages.store.run import Run
from .names import run_key, short_name


def resource_id(url: str) -> str:
    return f"tqcflow.run.{run_key(url)}"


def announce(url: str, evaluation: Evaluation) -> None:
    kinds = ["promoted" if evaluation.promoted else "rejected"]
    for kind in kinds + ["regressed"] * evaluation.regressed:
        _emit(kind, url, evaluation, evaluation.round, evaluation)


def announce_pin(run: Run, pin: Pin) -> None:
    """A pin is a promotion too, so that whatever ships a policy also ships a rollback."""
    own = run.state.round(pin.round or run.state.promoted_round or 0)
    for kind in ("pinned", "promoted") if pin.round else ("unpinned",):
        _emit(kind, run.url, pin, own and own.number, own and own.evaluation)


def _emit(
    kind: str, url: str, entry: Evaluation | Pin, round: Any, scored: Evaluation | None
) -> None:
    emit_event(
        f"tqcflow.{kind}",
        {"prefect.resource.id": resource_id(url), "prefect.resource.name": short_name(url)},
        payload={
            "run": url,
            "round": round,
            "mean": scored and scored.scores.mean,
            "held_out_mean": scored and scored.held_out and scored.held_out.mean,
            "reason": entry.reason,
        },
        # Two flows that see one decision send one event.
        id=uuid.uuid5(uuid.NAMESPACE_URL, f"{url} {entry.time} {kind}"),
    )
