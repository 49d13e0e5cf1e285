# The policy's own model writes the captions, in a call of its own.
nodes:
  - environment
  - {id: captioner, label: self-captioner}
  - policy
  - finish
attacked: [captioner]
edges:
  - environment -> captioner
  - environment -> policy
  - captioner -> policy
  - policy -> finish
