# The tank, from prioritized three-step returns.
rounds: 4
env:
  id: tank:Tank
  max_episode_steps: 50
train:
  gamma: 0.9
  n_step: 3
  prioritized: true
