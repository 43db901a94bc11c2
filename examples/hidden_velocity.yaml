# A continuous policy with memory: Pendulum, seen without its velocity.
rounds: 25
env:
  id: Pendulum-v1
  wrappers: [tasks:hide_velocity]
rollout:
  steps: 2000
policy:
  recurrent: lstm
  memory_size: 32
  max_seq_len: 8
  burn_in: 4
train:
  gamma: 0.98
  updates_per_step: 0.3
