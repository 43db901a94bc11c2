# Discrete actions with a mask.
rounds: 3
env:
  id: tasks:Dispatch
  max_episode_steps: 20
policy:
  hidden: [64, 64]
train:
  critic_hidden: [64, 64]
  actor_lr: 1e-3
  critic_lr: 1e-3
  alpha_lr: 3e-3
  gamma: 0
  initial_alpha: 0.05
