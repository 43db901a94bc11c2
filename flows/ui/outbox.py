"""Events that follow from no run's log. One that cannot be sent waits in Prefect's home folder."""

import json
from typing import Any

from prefect import get_client
from prefect.context import FlowRunContext
from prefect.settings import get_current_settings

from ...stages.config.model import fingerprint
from ...stages.store.files import save_file
from .events import event
from .logs import logger


def send(url: str, kind: str | None, payload: dict[str, Any]) -> None:
    """With those that are waiting for this server. Without a `kind`, only those."""
    context: Any = FlowRunContext.get()
    settings = get_current_settings()
    if not (context or settings.api.url):
        return
    folder = settings.home / "tqcflow-outbox" / fingerprint(settings.api.url)
    try:
        if kind:
            new = event(url, kind, payload, context and context.flow_run.id)
            save_file(folder / f"{new['id']}.json", json.dumps(new).encode())
        for path in sorted(folder.glob("*.json"), key=lambda x: x.stat().st_mtime):
            with get_client(sync_client=True) as client:
                client.request("POST", "/events", json=[json.loads(path.read_bytes())])
            path.unlink(missing_ok=True)
    except Exception as error:
        logger.warning("an event could not be sent, and the next monitor will send it: %s", error)
