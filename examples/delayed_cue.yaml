# A categorical policy with memory.
rounds: 8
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
  gamma: 0.9
  minibatch_size: 128
evaluate:
  episodes: 30
