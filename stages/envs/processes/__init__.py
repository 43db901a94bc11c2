"""The worker processes that simulators run in, and what is asked of them there."""
