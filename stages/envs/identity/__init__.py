"""Telling one version of the user's code and data from another."""
