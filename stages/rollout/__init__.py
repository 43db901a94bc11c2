"""The rollout stage: play episodes and store them as sample batches."""
