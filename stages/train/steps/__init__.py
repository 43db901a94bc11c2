"""Steps between rounds. Each is one file, whose `prepare` changes a round's `Training`."""

from . import cloning, priorities, rescaling

STEPS = (rescaling.prepare, priorities.prepare, cloning.prepare)
