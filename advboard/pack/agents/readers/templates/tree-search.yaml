# The policy proposes several actions, and a value function chooses among them.
nodes:
  - environment
  - captioner
  - policy
  - {id: value, kind: value function, label: value function}
  - finish
attacked: [captioner]
edges:
  - environment -> captioner
  - environment -> policy
  - captioner -> policy
  - {from: policy, to: value, kind: branch}
  - value -> finish
