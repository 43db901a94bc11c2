"""Names for the values of a flat row."""

import numpy as np

from .definitions import Dict, Space, Tuple


def signal_names(space: Space, name: str) -> list[str]:
    """Such as `obs[0]`, `obs.temperature` or `obs.joints[2]`."""
    if isinstance(space, Dict):
        parts = [(f"{name}.{key}", space.spaces[key]) for key in sorted(space.spaces)]
    elif isinstance(space, Tuple):
        parts = [(f"{name}[{place}]", part) for place, part in enumerate(space.spaces)]
    elif space.size == 1:
        return [name]
    else:
        return [f"{name}{list(index)}" for index in np.ndindex(space.shape)]
    return [each for prefix, part in parts for each in signal_names(part, prefix)]


def observed_signal(space: Space, metric: str) -> int | None:
    """Where the signal of a limit `obs_NAME` or `obs_INDEX` lies among a row's numbers."""
    name = metric.removeprefix("obs_")
    names = observed_names(space)
    if name in names:
        return names.index(name)
    return int(name) if name.isdecimal() and int(name) < len(names) else None


def observed_names(space: Space) -> list[str]:
    """Of all but the images, such as `temperature` or `joints[2]`. A plain array has indices."""
    if not isinstance(space, Dict | Tuple):
        return [str(index) for index in range(space.without_images.size)]
    names = signal_names(space, "")
    return [names[column].removeprefix(".") for column in space.number_columns]
