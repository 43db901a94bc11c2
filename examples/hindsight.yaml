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
  gamma: 0.9
evaluate:
  metric: success_rate
  episodes: 30
