"""Checking, tidying and forking a stored run."""
