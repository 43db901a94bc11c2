# From this folder: tqcflow train tank.yaml
rounds: 4
env:
  id: tank:Tank
  kwargs: {leak: 0.2}
  max_episode_steps: 50
policy:
  hidden: [64, 64]
train:
  critic_hidden: [64, 64]
  gamma: 0.9
