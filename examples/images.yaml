# The observation is a picture, so it gets convolutions.
rounds: 2
env:
  id: tasks:Spot
train:
  minibatch_size: 32
  updates_per_step: 0.4
evaluate:
  episodes: 100
