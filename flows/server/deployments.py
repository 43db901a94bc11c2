"""Making Prefect deployments of our flows."""

from typing import Any

from prefect import Flow, get_client
from prefect.client.schemas.objects import WorkPool
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.settings import PREFECT_API_URL
from prefect.types.entrypoint import EntrypointType

from ...stages.errors import InputError
from .embedded import require_api


def deployment(
    flow: Flow[..., Any], name: str, pool: str | None, **options: Any
) -> RunnerDeployment:
    """By module path, since our flows are installed wherever they run and need no pulling."""
    return RunnerDeployment.from_flow(
        flow, name, work_pool_name=pool, entrypoint_type=EntrypointType.MODULE_PATH, **options
    )


def require_server(what: str) -> None:
    url = PREFECT_API_URL.value()
    if not url:
        raise InputError(
            f"{what} needs a Prefect server that stays up. Start one with `tqcflow ui` or "
            "`make up`, and set PREFECT_API_URL to it."
        )
    require_api(url)


def require_pool(name: str, key: str) -> WorkPool:
    with get_client(sync_client=True) as client:
        try:
            return client.read_work_pool(name)
        except ObjectNotFound:
            known = ", ".join(pool.name for pool in client.read_work_pools()) or "none"
            raise InputError(
                f"{key} names the unknown work pool {name}. There are: {known}."
            ) from None
