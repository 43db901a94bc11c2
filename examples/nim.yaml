# A turn-based game with masks, in which each side has its own policy. To freeze the second and
# score only the first: --set train.policies=[first]
rounds: 4
env:
  id: nim:Nim
  policy_mapping: {"*": "{agent}"}
evaluate:
  episodes: 30
