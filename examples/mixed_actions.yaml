# An action that is a choice and an amount.
rounds: 8
env:
  id: tasks:Courier
policy:
  hidden: [64, 64]
train:
  critic_hidden: [64, 64]
  n_quantiles: 5
evaluate:
  episodes: 100
