# An action that is a choice and an amount.
rounds: 8
env:
  id: tasks:Courier
evaluate:
  episodes: 100
