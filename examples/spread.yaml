# Three agents that cover three landmarks, and share one policy. It needs the package mpe2.
# For a policy each: --set 'env.policy_mapping={"*": "{agent}"}'
rounds: 25
env:
  id: mpe2.simple_spread_v4:parallel_env
rollout:
  steps: 2000
  random_steps: 2000
train:
  gamma: 0.9
  n_step: 3
  updates_per_step: 0.5
evaluate:
  episodes: 30
  every: 5
