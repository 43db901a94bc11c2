# A turn-based game with masks, in which each side has its own policy. To freeze the second and
# score only the first: --set train.policies=[first]
rounds: 4
env:
  id: nim:Nim
  policy_mapping: {"*": "{agent}"}
policy:
  hidden: [64, 64]
train:
  critic_hidden: [64, 64]
evaluate:
  episodes: 30
