"""What a round's plan means, for the stages that follow it. `train/rules/` decides it."""
