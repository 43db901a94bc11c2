# A categorical policy with memory.
rounds: 8
env:
  id: tasks:DelayedCue
policy:
  recurrent: gru
  memory_size: 32
train:
  top_quantiles_to_drop_per_net: 0
  gamma: 0.9
evaluate:
  episodes: 30
