"""An ONNX graph as a torch module, with gradients, on any device."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from validator.defenses.onnx import limits
from validator.defenses.onnx.graph import parse_model, read_graph
from validator.defenses.onnx.plan import Plan, as_tuple, make_plan


class OnnxNet(nn.Module):
    """Maps an NCHW batch in [0, 1] to logits. `batch_limit` images and their gradients fit in memory at once.

    The graph only ever sees one image, and `torch.vmap` makes that as fast as a batch. So a file with a fixed batch of
    1 runs as it is, the limits for one image hold for each, and no image's label can depend on the others.
    """

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.randomized, self.multiply_adds, self.memory = plan.randomized, plan.multiply_adds, plan.memory
        self.batch_limit = limits.BATCH_MEMORY // max(1, plan.memory)
        self.constants = nn.ParameterList(nn.Parameter(value, requires_grad=False) for value in plan.constants.values())
        self._names, self._input, self._output, self._steps = list(plan.constants), plan.input, plan.output, plan.steps
        last_use = {name: index for index, step in enumerate(plan.steps) for name in step.inputs}
        self._spent = [{name for name in step.inputs if last_use[name] == at} for at, step in enumerate(plan.steps)]

    def one(self, image: Tensor) -> Tensor:
        """Logits (1, classes) for a batch of one image."""
        values: dict[str, Tensor] = dict(zip(self._names, self.constants.parameters(), strict=True))
        values[self._input] = image
        for step, spent in zip(self._steps, self._spent, strict=True):
            results = step.function(*(values[name] for name in step.inputs))
            values.update(zip(step.outputs, as_tuple(results), strict=False))
            for name in spent:
                del values[name]
        return values[self._output]

    def forward(self, x: Tensor) -> Tensor:
        if len(x) == 1:  # This is also the form that the prover traces.
            return self.one(x)
        each = torch.vmap(self.one, randomness="different")
        return torch.cat([each(part.unsqueeze(1)).squeeze(1) for part in torch.split(x, self.batch_limit)])


def load_net(path: Path, image_shape: Sequence[int], classes: int) -> OnnxNet:
    """`image_shape` is (H, W, C). A file that breaks a rule or a limit is refused."""
    return OnnxNet(make_plan(read_graph(parse_model(path)), image_shape, classes)).eval()
