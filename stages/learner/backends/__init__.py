"""The implementations of the update. The eager one defines what the others compute."""
