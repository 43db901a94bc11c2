# A sparse goal task, learnt from relabelled goals.
rounds: 3
env:
  id: tasks:Reach
  max_episode_steps: 25
rollout:
  hindsight: true
train:
  gamma: 0.9
evaluate:
  metric: success_rate
  episodes: 30
