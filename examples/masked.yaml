# Discrete actions with a mask.
rounds: 3
env:
  id: tasks:Dispatch
  max_episode_steps: 20
policy:
  hidden: [64, 64]
train:
  critic_hidden: [64, 64]
  gamma: 0
