"""Fitting the simulator's arguments to a plant's log, and writing them as cases."""
