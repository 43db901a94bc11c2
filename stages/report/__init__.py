"""Runs as an HTML page, as CSV, and as TensorBoard events."""
