"""The policies that `start_from` copies: another run's, or a Stable-Baselines3 model's."""
