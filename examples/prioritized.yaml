# The tank, from prioritized three-step returns.
rounds: 4
env:
  id: tank:Tank
  max_episode_steps: 50
policy:
  hidden: [64, 64]
train:
  critic_hidden: [64, 64]
  actor_lr: 1e-3
  critic_lr: 1e-3
  alpha_lr: 3e-3
  gamma: 0.9
  n_step: 3
  prioritized: true
