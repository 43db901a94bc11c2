"""Talking to the Prefect server."""
