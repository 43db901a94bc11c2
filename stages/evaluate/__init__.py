"""The evaluate stage: score a checkpoint, and promote it if it is the best so far."""
