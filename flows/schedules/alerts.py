"""The automations that tell someone when a scheduled run needs attention."""

import re
from datetime import timedelta
from typing import Any
from uuid import UUID

from prefect import get_client
from prefect.events.schemas.automations import AutomationCore
from prefect.exceptions import ObjectNotFound

from ...stages.errors import InputError
from ..ui.events import resource_id
from ..ui.names import run_key

GRACE = timedelta(minutes=15)  # after which a run that has not started counts as missed

# The templates only refer to the event, so nothing that a user typed is ever read as a template.
_REGRESSED = (
    "Round {{ event.payload.round }} of {{ event.payload.run }}: {{ event.payload.reason }}."
)
_BREACHED = (
    "Round {{ event.payload.round }} of {{ event.payload.run }} is promoted, but in breach: "
    "{{ event.payload.reason }}."
)
_FLOW_RUN = "{{ deployment.parameters.run }}\n{{ flow_run|ui_url }}"


def find_block(slug: str) -> UUID:
    """The notification block that `TYPE/NAME` refers to."""
    kind, _, name = slug.partition("/")
    with get_client(sync_client=True) as client:
        try:
            block = client.read_block_document_by_name(name or "-", kind, include_secrets=False)
        except ObjectNotFound:
            raise InputError(
                f"--notify {slug} is no block. Make a notification block in the Prefect UI, and "
                "name it as TYPE/NAME, such as slack-webhook/alerts."
            ) from None
    if not block.block_schema or "notify" not in block.block_schema.capabilities:
        raise InputError(
            f"--notify {slug} is a block that cannot send notifications. For a plain address, "
            "make a block of the type Custom Webhook."
        )
    if kind == "custom-webhook" and not re.search(r"{{\s*body\s*}}", str(block.data)):
        raise InputError(
            f"--notify {slug} would send empty alerts. Give the block JSON data such as "
            '{"text": "{{subject}}: {{body}}"}.'
        )
    return block.id


def create_alerts(url: str, deployment: UUID, block: UUID, grace: timedelta = GRACE) -> None:
    """Replaces those that an earlier call made for the run."""
    flow_runs = {
        "match": {"prefect.resource.id": "prefect.flow-run.*"},
        "match_related": {"prefect.resource.id": f"prefect.deployment.{deployment}"},
        "for_each": ["prefect.resource.id"],
    }
    ours = {"match": {"prefect.resource.id": resource_id(url)}}
    alerts: dict[str, tuple[dict[str, Any], str]] = {
        "regressed": (ours | {"expect": ["tqcflow.regressed"]}, _REGRESSED),
        "breached": (ours | {"expect": ["tqcflow.breached"]}, _BREACHED),
        "failed": (
            flow_runs | {"expect": _states("Failed", "Crashed", "TimedOut")},
            "{{ flow_run.state.name }}: {{ flow_run.state.message }}\n" + _FLOW_RUN,
        ),
        "missed": (
            flow_runs
            | {
                "posture": "Proactive",
                "after": _states("Late"),
                "expect": _states("Pending", "Running", "Cancelled"),
                "within": grace,
            },
            "No worker has started the run due at {{ flow_run.expected_start_time }}.\n"
            + _FLOW_RUN,
        ),
    }
    with get_client(sync_client=True) as client:
        for kind, (trigger, body) in alerts.items():
            name = _name(url, kind)
            action = {"block_document_id": block, "subject": name, "body": body}
            automation = AutomationCore.model_validate(
                {
                    "name": name,
                    "trigger": {"type": "event", **trigger},
                    "actions": [{"type": "send-notification", **action}],
                }
            )
            for old in client.read_automations_by_name(name):
                client.delete_automation(old.id)
            client.create_automation(automation)


def active_alerts(url: str) -> list[str]:
    """The names of the run's automations that are switched on."""
    with get_client(sync_client=True) as client:
        found = (each for each in client.read_automations() if each.enabled)
        return sorted(each.name for each in found if each.name.startswith(_name(url, "")))


def _name(url: str, kind: str) -> str:
    return f"tqcflow {run_key(url)} {kind}"


def _states(*names: str) -> list[str]:
    return [f"prefect.flow-run.{name}" for name in names]
