"""One time step of a GRU or an LSTM, forward and back. See `model/memory.py`.

`gates` comes with what the input adds to each gate, and is left with the gates' values. `cells` has
an LSTM's cell, or what the state adds to a GRU's new value. All the other buffers share `pitch`.
"""

from typing import Any

import numba

from .program import Floats, kernel
from .vectors import LANES, advance, if_less, load, splat, store


@numba.njit(inline="always")
def _tanh(x: Any) -> Any:
    """tanh(x / 2) as the [7/6] Padé fraction p / q, and then the formula for a double angle."""
    low, high = splat(-4.6), splat(4.6)
    y = splat(0.5) * x
    y = if_less(high, y, high, if_less(y, low, low, y))
    s = y * y
    p = y * (splat(135135.0) + s * (splat(17325.0) + s * (splat(378.0) + s)))
    q = splat(135135.0) + s * (splat(62370.0) + s * (splat(3150.0) + s * splat(28.0)))
    return splat(2.0) * p * q / (p * p + q * q)


@numba.njit(inline="always")
def _sigmoid(x: Any) -> Any:
    return splat(0.5) + splat(0.5) * _tanh(splat(0.5) * x)


@kernel
def lstm_step(
    gates: Floats,
    from_state: Floats,
    gates_pitch: int,
    outputs: Floats,
    cells: Floats,
    pitch: int,
    rows: int,
    size: int,
) -> None:
    """`outputs` and `cells` begin at the step before, and this step's rows follow those."""
    for row in range(rows):
        g, h = advance(gates, row * gates_pitch), advance(from_state, row * gates_pitch)
        before, now = row * pitch, (rows + row) * pitch
        for i in range(0, size, LANES):
            write = _sigmoid(load(g, i) + load(h, i))
            keep = _sigmoid(load(g, size + i) + load(h, size + i))
            new = _tanh(load(g, 2 * size + i) + load(h, 2 * size + i))
            read = _sigmoid(load(g, 3 * size + i) + load(h, 3 * size + i))
            cell = keep * load(cells, before + i) + write * new
            store(g, i, write)
            store(g, size + i, keep)
            store(g, 2 * size + i, new)
            store(g, 3 * size + i, read)
            store(cells, now + i, cell)
            store(outputs, now + i, read * _tanh(cell))


@kernel
def lstm_step_back(
    at_input: Floats,
    at_state: Floats,
    gates: Floats,
    gates_pitch: int,
    at_output: Floats,
    from_later: Floats,
    carried: Floats,
    outputs: Floats,
    cells: Floats,
    pitch: int,
    rows: int,
    size: int,
) -> None:
    """`from_later` came through the next step's gates, and `carried` is the cell's gradient."""
    one = splat(1.0)
    for row in range(rows):
        g, out = advance(gates, row * gates_pitch), advance(at_input, row * gates_pitch)
        before, now = row * pitch, (rows + row) * pitch
        for i in range(0, size, LANES):
            write, keep = load(g, i), load(g, size + i)
            new, read = load(g, 2 * size + i), load(g, 3 * size + i)
            above = load(at_output, before + i) + load(from_later, before + i)
            squashed = _tanh(load(cells, now + i))
            at_cell = load(carried, before + i) + above * read * (one - squashed * squashed)
            store(out, i, at_cell * new * write * (one - write))
            store(out, size + i, at_cell * load(cells, before + i) * keep * (one - keep))
            store(out, 2 * size + i, at_cell * write * (one - new * new))
            store(out, 3 * size + i, above * squashed * read * (one - read))
            store(carried, before + i, at_cell * keep)


@kernel
def gru_step(
    gates: Floats,
    from_state: Floats,
    gates_pitch: int,
    outputs: Floats,
    cells: Floats,
    pitch: int,
    rows: int,
    size: int,
) -> None:
    for row in range(rows):
        g, h = advance(gates, row * gates_pitch), advance(from_state, row * gates_pitch)
        before, now = row * pitch, (rows + row) * pitch
        for i in range(0, size, LANES):
            reset = _sigmoid(load(g, i) + load(h, i))
            keep = _sigmoid(load(g, size + i) + load(h, size + i))
            recalled = load(h, 2 * size + i)
            new = _tanh(load(g, 2 * size + i) + reset * recalled)
            store(g, i, reset)
            store(g, size + i, keep)
            store(g, 2 * size + i, new)
            store(cells, now + i, recalled)
            store(outputs, now + i, new + keep * (load(outputs, before + i) - new))


@kernel
def gru_step_back(
    at_input: Floats,
    at_state: Floats,
    gates: Floats,
    gates_pitch: int,
    at_output: Floats,
    from_later: Floats,
    carried: Floats,
    outputs: Floats,
    cells: Floats,
    pitch: int,
    rows: int,
    size: int,
) -> None:
    """`carried` is the part of the output's gradient that passes no gate."""
    one = splat(1.0)
    for row in range(rows):
        g = advance(gates, row * gates_pitch)
        before = row * pitch
        now = (rows + row) * pitch
        x, h = advance(at_input, row * gates_pitch), advance(at_state, row * gates_pitch)
        for i in range(0, size, LANES):
            reset, keep, new = load(g, i), load(g, size + i), load(g, 2 * size + i)
            above = load(at_output, before + i) + load(from_later, before + i)
            above += load(carried, before + i)
            at_new = above * (one - keep) * (one - new * new)
            at_reset = at_new * load(cells, now + i) * reset * (one - reset)
            at_keep = above * (load(outputs, before + i) - new) * keep * (one - keep)
            store(x, i, at_reset)
            store(h, i, at_reset)
            store(x, size + i, at_keep)
            store(h, size + i, at_keep)
            store(x, 2 * size + i, at_new)
            store(h, 2 * size + i, at_new * reset)
            store(carried, before + i, above * keep)
