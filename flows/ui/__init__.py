"""What a flow shows in the Prefect UI: names, logs, artifacts and events."""
