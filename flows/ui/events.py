"""Each promotion decision as a Prefect event, for automations to act on.

The events follow from the run's log. A Prefect variable says how far they have been delivered, so
whatever stops a flow, the next one sends the rest. An event that is sent twice has one id.
"""

import uuid
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import VariableCreate, VariableUpdate
from prefect.context import FlowRunContext
from prefect.events import Event
from prefect.exceptions import ObjectAlreadyExists

from ...stages.config.model import fingerprint
from ...stages.promotion.findings import all_kept
from ...stages.promotion.standing import served
from ...stages.promotion.verdict import verdict
from ...stages.store.results import Results
from ...stages.store.run import Run
from ...stages.store.state import State
from ..server.labels import at_once, write
from .logs import logger
from .names import run_key, short_name


def resource_id(url: str) -> str:
    return f"tqcflow.run.{run_key(url)}"


def event(
    url: str, kind: str, payload: dict[str, Any], flow_run: uuid.UUID | None
) -> dict[str, Any]:
    """About a run, as the server takes it."""
    resource = {"prefect.resource.id": resource_id(url), "prefect.resource.name": short_name(url)}
    related = {
        "prefect.resource.id": f"prefect.flow-run.{flow_run}",
        "prefect.resource.role": "flow-run",
    }
    return Event.model_validate(
        {
            "event": f"tqcflow.{kind}",
            "resource": resource,
            "related": [related] if flow_run else [],
            "payload": {"run": url, **payload},
        }
    ).model_dump(mode="json")


class _Heard(NamedTuple):
    """How much of a run has been announced."""

    created: str
    entries: int
    promotions: int
    pins: int
    breach: str
    standing: str = ""
    """The promoted round, and its standing when a command last ended."""

    @classmethod
    def of(cls, state: State) -> "_Heard":
        now = served(state)
        breach = (
            f"{now.round} {state.stamp} {now.rules}" if now and now.standing == "breach" else ""
        )
        counts = state.entries, len(state.promotions.changes), len(state.pins)
        standing = f"{now.round} {now.standing}" if now else ""
        return cls(state.created, *counts, fingerprint(breach) if breach else "", standing)


class _Notice(NamedTuple):
    time: str
    kind: str
    payload: dict[str, Any]


class Announcer:
    def __init__(self, run: Run, before: State | None = None) -> None:
        """A server's first announcer leaves out what the run has now, or had `before`."""
        self._run = run
        self._name = f"tqcflow-announced-{run_key(run.url)}"
        self._first = _Heard.of(before or run.state)
        self._heard = None

    def catch_up(self, last: bool = False) -> None:
        """No stage waits for a server that is away. Only the `last` time is it worth waiting."""
        context: Any = FlowRunContext.get()
        flow_run = context and context.flow_run.id
        try:
            with nullcontext(context.client) if context else get_client(sync_client=True) as client:
                self._send(client, flow_run, True) if last else at_once(
                    self._send, client, flow_run, False
                )
        except Exception as error:
            if last:
                logger.warning("some events could not be sent, and the next flow will: %s", error)

    def _send(self, client: SyncPrefectClient, flow_run: uuid.UUID | None, last: bool) -> None:
        state, url = self._run.state, self._run.url
        heard = self._heard = self._heard or self._recall(client)
        now = _Heard.of(state)
        notices = sorted(_notices(state, heard), key=lambda x: x.time)
        if now.promotions == heard.promotions and not last:  # it may be half judged
            now = now._replace(standing=heard.standing)
        elif now.promotions == heard.promotions and heard.standing not in ("", now.standing):
            notices += _new_standing(state)
        events = [
            event(url, kind, payload, flow_run)
            | {"id": str(uuid.uuid5(uuid.NAMESPACE_URL, f"{url} {time} {kind}"))}
            for time, kind, payload in notices
        ]
        if events:
            client.request("POST", "/events", json=events)
        if events or (now.breach, now.standing) != (heard.breach, heard.standing):
            write(client.update_variable, VariableUpdate(name=self._name, value=[*now]))
        self._heard = now

    def _recall(self, client: SyncPrefectClient) -> _Heard:
        stored: Any = client.read_variable_by_name(self._name)
        if stored and stored.value[0] == self._first.created:
            return _Heard(*stored.value)
        if stored:  # of another run that had this address
            write(client.update_variable, VariableUpdate(name=self._name, value=[*self._first]))
        else:
            with suppress(ObjectAlreadyExists):
                write(client.create_variable, VariableCreate(name=self._name, value=[*self._first]))
        return self._first


def _notices(state: State, heard: _Heard) -> Iterator[_Notice]:
    """A rollback is a promotion too, so that whatever ships a policy also ships that."""
    now = served(state)
    for change in state.promotions.changes[heard.promotions :]:
        yield _Notice(change.time, "promoted", change.model_dump(exclude={"time"}))
    for pin in state.pins[heard.pins :]:
        payload = _payload(pin.round or state.promoted_round, now and now.score, pin.reason)
        yield _Notice(pin.time, "pinned" if pin.round else "unpinned", payload)
    if now and _Heard.of(state).breach not in ("", heard.breach):
        yield _Notice(now.time, "breached", _payload(now.round, now.score, now.breach))
    if state.entries > heard.entries:
        yield from _rejections(state, heard.entries)


def _new_standing(state: State) -> Iterator[_Notice]:
    """Of a round that stays promoted. A breach has its own event."""
    if (now := served(state)) and now.standing in ("fit", "unproven"):
        payload = _payload(now.round, now.score, verdict(state).headline)
        yield _Notice(
            now.time or str(state.entries),
            "confirmed" if now.standing == "fit" else "unproven",
            payload,
        )


def _rejections(state: State, after: int) -> Iterator[_Notice]:
    for this_round in map(state.rounds.__getitem__, reversed(range(state.last_trained))):
        if not (scored := this_round.evaluation):
            continue
        first, *others = (x for x in this_round.evidence if x.time == scored.time or not x.attempt)
        if not any(each.entry > after and each.time == scored.time for each in (first, *others)):
            break
        repeated = first.time != scored.time and first.scores == scored.scores
        if not (
            scored.promoted or scored.candidate or repeated or scored.round == state.promoted_round
        ):
            payload = _payload(scored.round, scored, scored.reason)
            yield _Notice(scored.time, "rejected", payload)
            if scored.regressed:
                yield _Notice(scored.time, "regressed", payload)
    for attempt in reversed(state.attempts):
        ended = state.rounds[attempt.round - 1].confirmation
        if ended and ended.entry <= after:
            break
        if (
            ended
            and ended.decision
            and not all_kept(ended.findings)
            and attempt.round != state.promoted_round
        ):
            yield _Notice(ended.time, "rejected", _payload(attempt.round, ended, ended.decision[1]))


def _payload(round: int | None, results: Results | None, reason: str | None) -> dict[str, Any]:
    return {
        "round": round,
        "mean": results and results.scores.mean,
        "held_out_mean": results and results.held_out and results.held_out.mean,
        "reason": reason,
    }
