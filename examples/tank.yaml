# From this folder: tqcflow train tank.yaml
rounds: 4
env:
  id: tank:Tank
  kwargs: {leak: 0.2}
  max_episode_steps: 50
train:
  gamma: 0.9
