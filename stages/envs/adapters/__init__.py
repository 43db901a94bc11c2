"""Gymnasium and PettingZoo environments as simulators, and the arguments that they get."""
