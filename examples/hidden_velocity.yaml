# A continuous policy with memory: Pendulum, seen without its velocity.
rounds: 25
env:
  id: Pendulum-v1
  wrappers: [tasks:hide_velocity]
rollout:
  steps: 2000
policy:
  hidden: [64, 64]
  recurrent: lstm
  memory_size: 32
  max_seq_len: 8
  burn_in: 4
train:
  critic_hidden: [64, 64]
  n_quantiles: 10
  top_quantiles_to_drop_per_net: 1
  gamma: 0.98
  updates_per_step: 0.3
