"""Running a flow's steps as Prefect tasks."""
