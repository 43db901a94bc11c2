"""Settings: the model, the files and presets that fill it, and the fluent builder."""
