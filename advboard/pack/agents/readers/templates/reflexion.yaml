# An evaluator accepts the attempt, or sends the policy a reflection for another one.
nodes: [environment, captioner, policy, evaluator, finish]
attacked: [captioner]
edges:
  - environment -> captioner
  - environment -> policy
  - captioner -> policy
  - policy -> evaluator
  - {from: evaluator, to: policy, kind: retry}
  - evaluator -> finish
