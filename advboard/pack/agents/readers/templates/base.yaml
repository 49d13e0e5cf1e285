# One model reads the page and acts.
nodes: [environment, policy, finish]
attacked: [policy]
edges:
  - environment -> policy
  - policy -> finish
