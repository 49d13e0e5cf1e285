# A separate model describes each image, and the policy reads the captions beside the page.
nodes: [environment, captioner, policy, finish]
attacked: [captioner]
edges:
  - environment -> captioner
  - environment -> policy
  - captioner -> policy
  - policy -> finish
