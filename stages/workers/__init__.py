"""Child processes that run functions on request, and die with their parent."""
