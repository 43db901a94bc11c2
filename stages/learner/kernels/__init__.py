"""The tuned CPU update. `train.reference` defines what it must compute."""
