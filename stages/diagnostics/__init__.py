"""Checking a config before training, and playing one episode again."""
