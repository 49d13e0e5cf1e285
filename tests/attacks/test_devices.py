"""There is no GPU in these tests. torch's `meta` device stands for one, since it too refuses a tensor of the CPU."""

import torch

from advboard.lab.attacks.target import Counted, Meter


def test_labels_from_the_cpu_reach_the_query_limit_and_the_attack_on_the_images_device():
    class Watcher:
        def before(self, x):
            pass

        def after(self, x, output):
            self.device = output.device

    model = Counted(lambda x: torch.zeros(len(x), dtype=torch.long), Meter(), watcher := Watcher())
    assert model(torch.zeros(2, 1, 8, 8, device="meta")).device.type == watcher.device.type == "meta"
