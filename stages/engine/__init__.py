"""Deciding which steps a run needs, and running them in this process."""
