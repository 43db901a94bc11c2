"""Everything between an observation and an action."""
