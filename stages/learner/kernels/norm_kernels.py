"""The layer normalisation of residual blocks, forward and back."""

import math

from ...model.layers import LAYER_NORM_EPSILON
from .program import Floats, kernel
from .vectors import LANES, advance, lane_sum, load, splat, store


@kernel
def add_and_normalize(
    out: Floats,
    out_pitch: int,
    gains: Floats,
    stream: Floats,
    addend: Floats,
    pitch: int,
    adds: int,
    valid: Floats,
    rows: int,
    width: int,
) -> None:
    """stream += addend, if `adds`; then out = LayerNorm(stream). `gains` gets each row's 1/σ.

    `valid` is 1 in each real column, and 0 in the padding.
    """
    for row in range(rows):
        x = advance(stream, row * pitch)
        total = splat(0.0)
        squares = splat(0.0)
        for i in range(0, width, LANES):
            if adds:
                store(x, i, load(x, i) + load(addend, row * pitch + i))
            total += load(x, i)
        mean = splat(lane_sum(total) / width)
        for i in range(0, width, LANES):
            centred = (load(x, i) - mean) * load(valid, i)
            squares += centred * centred
        gains[row] = 1 / math.sqrt(lane_sum(squares) / width + LAYER_NORM_EPSILON)
        gain = splat(gains[row])
        for i in range(0, width, LANES):
            store(out, row * out_pitch + i, (load(x, i) - mean) * load(valid, i) * gain)


@kernel
def normalize_gradient(
    out: Floats,
    above: Floats,
    bypass: Floats,
    pitch: int,
    adds: int,
    normalized: Floats,
    normalized_pitch: int,
    gains: Floats,
    valid: Floats,
    rows: int,
    width: int,
) -> None:
    """With g the gradient above and y the output: (g − mean(g) − y·mean(g·y))/σ, plus `bypass`."""
    for row in range(rows):
        g, y = advance(above, row * pitch), advance(normalized, row * normalized_pitch)
        total, along = splat(0.0), splat(0.0)
        for i in range(0, width, LANES):
            total += load(g, i) * load(valid, i)
            along += load(g, i) * load(y, i)
        mean, slope = splat(lane_sum(total) / width), splat(lane_sum(along) / width)
        for i in range(0, width, LANES):
            below = (load(g, i) - mean - load(y, i) * slope) * load(valid, i) * splat(gains[row])
            if adds:
                below += load(bypass, row * pitch + i)
            store(out, row * pitch + i, below)
