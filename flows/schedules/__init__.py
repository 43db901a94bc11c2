"""Recurring training: deploying it, keeping its runs apart, and alerts."""
