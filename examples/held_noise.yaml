# A sparse reward that only sustained pushes find.
rounds: 6
env:
  id: MountainCarContinuous-v0
rollout:
  noise_repeat: 25
evaluate:
  episodes: 5
  every: 3
