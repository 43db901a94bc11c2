"""Steps between rounds. Each is one file, whose `prepare` changes a round's `Training`."""

from . import cloning, entropy, limits, pessimism, priorities, rescaling, stale_rows

STEPS = [
    step.prepare
    for step in (stale_rows, limits, rescaling, pessimism, entropy, priorities, cloning)
]
