"""Labels on a flow run: small messages to other flow runs, which need no result storage."""

from prefect.context import FlowRunContext

RESULT = "tqcflow.result"
PULSE = "tqcflow.pulse"


def leave_result(text: str) -> None:
    context = FlowRunContext.get()
    assert context
    assert context.flow_run
    context.client.update_flow_run_labels(context.flow_run.id, {RESULT: text})  # pyright: ignore
