"""Where a flow's steps run."""

from typing import TYPE_CHECKING, Literal, get_args

from ...stages.errors import InputError
from ...stages.lazy import extra
from ...stages.notebook_code import names_in

if TYPE_CHECKING:
    from ...stages.config.model import Config
    from ...stages.engine.runner import Runner
    from ...stages.store.run import Run

RunnerName = Literal["local", "container", "pool", "ray"]


def open_runner(name: str, run: "Run", config: "Config") -> "Runner":
    """`config` says where each stage runs. The steps take their other settings from the run."""
    if name == "local":
        from ...stages.engine.runner import LocalRunner

        return LocalRunner(run)
    if names := names_in(config.model_dump_json()):
        raise InputError(
            f"--runner {name} cannot use {', '.join(names)}: code from a notebook or script only "
            "reaches the local runner. Move it into a module that the stages can import, and "
            "name it as module:name."
        )
    if name == "container":
        from .container import ContainerRunner

        return ContainerRunner(run, config)
    if name == "pool":
        from .work_pool import PoolRunner

        return PoolRunner(run, config)
    if name == "ray":
        extra("ray", "ray", "--runner ray")
        from .cluster import RayRunner

        return RayRunner(run, config)
    raise InputError(
        f"--runner cannot be {name!r}: it is one of {', '.join(get_args(RunnerName))}."
    )
