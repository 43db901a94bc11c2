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
