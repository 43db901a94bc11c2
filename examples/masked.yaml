# Discrete actions with a mask.
rounds: 3
env:
  id: tasks:Dispatch
  max_episode_steps: 20
train:
  gamma: 0
