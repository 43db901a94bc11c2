# 1,024 native CartPoles step as one array. Steps are cheap, so a round makes few updates for them.
rounds: 8
env:
  id: CartPole-v1
  vector: true
rollout:
  num_envs: 1024
  steps: 204800 # 200 for each
train:
  updates: 2000
  n_step: 3
evaluate:
  episodes: 5
