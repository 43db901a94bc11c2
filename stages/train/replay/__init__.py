"""The replay buffer, and the ways to draw from it."""
