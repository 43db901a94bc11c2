# The same picture, read by a torch module of one's own.
rounds: 2
env:
  id: tasks:Spot
policy:
  encoder: encoders:CentreOfColour
train:
  minibatch_size: 32
  updates_per_step: 0.4
evaluate:
  episodes: 100
