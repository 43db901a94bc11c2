"""Observation and action spaces as plain data, and action masks."""
