"""Families of ordinary plants, each with a plain controller and a computed optimum."""
