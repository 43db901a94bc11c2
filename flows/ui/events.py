"""Each promotion decision as a Prefect event, for automations to act on."""

import uuid
from typing import Any

from prefect.events import emit_event

from ...stages.promotion.news import News
from ...stages.promotion.standing import served
from ...stages.store.entries import Evaluation, Pin
from ...stages.store.results import Results
from ...stages.store.rounds import Evidence
from ...stages.store.run import Run
from .names import run_key, short_name


def resource_id(url: str) -> str:
    return f"tqcflow.run.{run_key(url)}"


def announce_news(url: str, news: News) -> None:
    """A rollback is a promotion too, so that whatever ships a policy also ships that."""
    for promotion in news.promotions:
        _emit("promoted", url, promotion.time, promotion.model_dump(exclude={"time"}))
    if now := news.breach:
        _emit("breached", url, now.time, _payload(now.round, now.score, now.breach))


def announce_failed_confirmation(url: str, ended: Evidence) -> None:
    _, reason = ended.decision or (False, "")
    _emit("rejected", url, ended.time, _payload(ended.scores.round, ended, reason))


def announce_rejection(url: str, evaluation: Evaluation) -> None:
    payload = _payload(evaluation.round, evaluation, evaluation.reason)
    _emit("rejected", url, evaluation.time, payload)
    if evaluation.regressed:
        _emit("regressed", url, evaluation.time, payload)


def announce_pin(run: Run, pin: Pin) -> None:
    now = served(run.state)
    payload = _payload(run.state.promoted_round, now and now.score, pin.reason)
    _emit("pinned" if pin.round else "unpinned", run.url, pin.time, payload)


def _payload(round: int | None, results: Results | None, reason: str | None) -> dict[str, Any]:
    return {
        "round": round,
        "mean": results and results.scores.mean,
        "held_out_mean": results and results.held_out and results.held_out.mean,
        "reason": reason,
    }


def _emit(kind: str, url: str, time: str, payload: dict[str, Any]) -> None:
    emit_event(
        f"tqcflow.{kind}",
        {"prefect.resource.id": resource_id(url), "prefect.resource.name": short_name(url)},
        payload={"run": url, **payload},
        # Two flows that see one decision send one event.
        id=uuid.uuid5(uuid.NAMESPACE_URL, f"{url} {time} {kind}"),
    )
