"""The implementations of the update. The reference one defines what the others compute."""
