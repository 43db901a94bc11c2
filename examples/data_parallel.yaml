# The tank on two processes, with clipped gradients and two epochs over standardised rewards.
rounds: 2
env:
  id: tank:Tank
  max_episode_steps: 50
train:
  gamma: 0.9
  updates: 200
  data_parallel: 2
  grad_clip: 10
  num_sgd_iter: 2
  standardize_fields: [rewards]
