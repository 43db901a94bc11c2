# The tank with a callback, a post-processor and an action connector.
rounds: 4
imports: [tank_hooks]
env:
  id: tank:Tank
  max_episode_steps: 50
rollout:
  callbacks: [tank_hooks:Gauges]
  postprocessors:
    - {id: tank_hooks:punish_overflow, kwargs: {above: 9}}
policy:
  connectors: [Notches]
train:
  gamma: 0.9
