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
  actor_lr: 2e-3
  critic_lr: 2e-3
  gamma: 0.98
  tau: 0.03
  initial_alpha: 0.3
  updates_per_step: 0.2
