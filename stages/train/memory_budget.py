"""Refusing a learner that is too large, or does not fit in memory, before anything is allocated."""

from collections.abc import Mapping

from ..config.model import Config
from ..errors import InputError
from ..learner.backends.catalog import Backend, Graph
from ..learner.devices import gpu_memory
from ..model.build import build_spec
from ..model.network import Network
from ..spaces.definitions import Spaces
from ..workers.machine import usable_memory
from .replay import frame_bytes, replay_capacity, row_types

MAX_WEIGHTS = 100_000_000  # of one policy's actor and critics. The paper's have 3 million.
_NETWORKS = "policy.hidden, train.critic_hidden, train.n_critics or train.n_quantiles"
_COPIES = 12  # of a weight: target, gradient, moments and transpose, and most again in the file
_INDEX_BYTES = 32  # for a row of the train batch: drawn, placed and shuffled


def check_memory(spaces: Mapping[str, Spaces], config: Config, backend: Backend) -> None:
    train = config.train
    seen = [build_spec(config, each).seen(each) for each in spaces.values()]
    weights, units = zip(*(_network_size(each, config) for each in spaces.values()), strict=True)
    if max(weights) > MAX_WEIGHTS:
        raise InputError(
            f"the networks would have {max(weights):,} weights, and the limit is {MAX_WEIGHTS:,}. "
            f"Lower {_NETWORKS}."
        )
    row = sum(kind.itemsize for each in seen for kind in row_types(each, train).values())
    metrics = len(config.learnt_limits) + bool(config.learnt_limits)  # with the seed
    row += (pixels := sum(map(frame_bytes, spaces.values()))) + 8 * metrics
    capacity = max(replay_capacity(each, train) for each in spaces.values())
    key = "frame_capacity" if capacity < train.replay_capacity and pixels else "replay_capacity"
    drawn = train.updates_per_epoch(config.rollout.steps) * train.minibatch_size
    replay = f"train.{key} is {capacity:,} rows of {row:,} bytes"
    needs = {
        replay: row * capacity,
        f"{_NETWORKS} make {sum(weights):,} weights": 4 * _COPIES * sum(weights),
        f"train.minibatch_size is {train.minibatch_size:,}": 8 * max(units) * train.minibatch_size,
        f"rollout.steps or train.updates make a train batch of {drawn:,} rows": _INDEX_BYTES
        * drawn,
    }
    places = [("The train stage", usable_memory(), needs)]
    if (device := backend.devices[0]) != "cpu":
        copied = isinstance(backend, Graph)  # the others are sent one minibatch at a time
        on_gpu = {cause: size for cause, size in needs.items() if copied or cause != replay}
        places.append((f"The GPU {device}", gpu_memory(device), on_gpu))
    for place, memory, wanted in places:
        if (total := sum(wanted.values())) > memory:
            cause = max(wanted, key=wanted.__getitem__)
            rows = max(memory - total + needs[replay], 0) // row
            raise InputError(
                f"{cause}, which needs {wanted[cause] / 2**30:,.1f} GiB. {place} has "
                f"{memory / 2**30:.1f} GiB in all"
                + (f", enough for at most {rows:,} rows." if cause == replay else ".")
            )


def _network_size(spaces: Spaces, config: Config) -> tuple[int, int]:
    """The weights, and the values that one row leaves in the layers."""
    spec = build_spec(config, spaces)
    weights = sum(each.network.weight_count for each in spec.networks)
    encoded = 4 * spaces.observation.size if spec.encoder else 0  # roughly
    return weights, encoded + spec.features + _outputs(spec.actor) + _outputs(spec.critics)


def _outputs(network: Network) -> int:
    shapes = (each.shape for layer in network.layers for each in layer.tensors().values())
    return (network.members or 1) * sum(shape[0] for shape in shapes if len(shape) == 2)
