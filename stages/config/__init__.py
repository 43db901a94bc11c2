"""Settings: the model, the files and presets that fill it, and what the user gave."""
