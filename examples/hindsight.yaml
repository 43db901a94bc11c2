# A sparse goal task, learnt from relabelled goals.
rounds: 3
env:
  id: tasks:Reach
  max_episode_steps: 25
rollout:
  hindsight: true
policy:
  hidden: [64, 64]
train:
  critic_hidden: [64, 64]
  actor_lr: 1e-3
  critic_lr: 1e-3
  alpha_lr: 3e-3
  gamma: 0.9
  tau: 0.02
  initial_alpha: 0.1
evaluate:
  metric: success_rate
  episodes: 30
