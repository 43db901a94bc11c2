# Actions that are a Dict of Boxes.
rounds: 2
env:
  id: tasks:Crane
