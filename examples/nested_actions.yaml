# Actions that are a Dict of Boxes.
rounds: 2
env:
  id: tasks:Crane
policy:
  hidden: [64, 64]
train:
  critic_hidden: [64, 64]
  actor_lr: 1e-3
  critic_lr: 1e-3
  alpha_lr: 3e-3
  initial_alpha: 0.02
