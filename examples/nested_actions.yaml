# Actions that are a Dict of Boxes.
rounds: 2
env:
  id: tasks:Crane
policy:
  hidden: [64, 64]
train:
  critic_hidden: [64, 64]
