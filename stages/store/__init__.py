"""A run in storage: its log of manifests, and the files that they name."""
