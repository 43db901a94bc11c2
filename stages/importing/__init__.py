"""Logged transitions, from tables and Minari datasets into a run's replay."""
