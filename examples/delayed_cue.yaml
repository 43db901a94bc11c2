# A categorical policy with memory.
rounds: 6
env:
  id: tasks:DelayedCue
policy:
  hidden: [32]
  recurrent: gru
  memory_size: 32
train:
  critic_hidden: [32]
  n_quantiles: 5
  top_quantiles_to_drop_per_net: 0
  actor_lr: 3e-3
  critic_lr: 3e-3
  initial_alpha: 0.1
  alpha_lr: 0
  gamma: 0.9
  tau: 0.05
  minibatch_size: 128
  updates_per_step: 0.15
evaluate:
  episodes: 30
