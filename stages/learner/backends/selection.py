"""Choosing the fastest backend that can run a config."""

from collections.abc import Iterable

from ...config.model import Config
from ...model.build import build_spec
from ...spaces.definitions import Spaces
from ...workers.machine import usable_cores
from ..devices import choose_devices, say_once
from .catalog import Backend, Distributed, Graph, Reference, Tuned

_EAGER_OVERHEAD = 3e7
"""Weights times rows that one CPU thread updates in the time that plain torch spends in Python."""


def choose_backend(config: Config, spaces: Iterable[Spaces]) -> Backend:
    """One backend trains all of a run's policies, which have these spaces."""
    train = config.train
    specs = [build_spec(config, each) for each in spaces]
    devices = choose_devices(train.device, train.data_parallel)
    threads = train.threads or min(max(usable_cores() // len(devices), 1), 8)

    def lacks(backend: Backend) -> list[str]:
        return [what for spec in specs for what in backend.lacks(spec, train)]

    fast = (Tuned if "cpu" in devices else Graph)(devices, threads)
    lacking = lacks(fast)
    tuned = Tuned(("cpu",), threads)
    may_use_the_cpu = train.device == "auto" and not config.gpus_required and len(devices) == 1
    if may_use_the_cpu and isinstance(fast, Graph) and lacking and not lacks(tuned):
        weights = max(sum(x.network.weight_count for x in spec.networks) for spec in specs)
        if weights * train.minibatch_size / threads < _EAGER_OVERHEAD:
            say_once(
                f"the graph update lacks {' and '.join(dict.fromkeys(lacking))}, so the CPU's "
                "tuned update is used, which is faster at this size than plain torch on the GPU."
            )
            return tuned
    if len(devices) > 1:
        lacking.append("train.data_parallel")
    if not lacking:
        return fast
    names = " and ".join(dict.fromkeys(lacking))
    say_once(f"the {fast.name} update lacks {names}, so the slower reference update is used.")
    return (Distributed if len(devices) > 1 else Reference)(devices, threads)


class WarmBackend:
    """Keeps a backend from round to round, for as long as the same one is chosen."""

    def __init__(self) -> None:
        self._kept: Backend | None = None

    def reuse(self, chosen: Backend) -> Backend:
        kept = self._kept
        if kept and (str(kept), kept.threads) == (str(chosen), chosen.threads):
            return kept
        self.close()
        self._kept = chosen
        return chosen

    def close(self) -> None:
        if self._kept:
            self._kept.close()
        self._kept = None
