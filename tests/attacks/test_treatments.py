"""The adaptive attack really sees through each shipped mechanism, on a few of the suite's images."""

import pytest
import torch

from advboard.lab.attacks.adaptive import adaptive
from advboard.lab.attacks.target import Target
from tests.defenses.shipped import ENTRIES, first_images
from validator.defenses.loading import load_defense
from validator.scoring.predict import seeded

# A defense that is known to resist says so in the note on its page.
BREAKABLE = [entry for entry in ENTRIES if entry.values[1].subset != "hard" and not entry.values[1].about.note]


@pytest.mark.parametrize(("suite", "defense"), BREAKABLE)
def test_adaptive_breaks_it(suite, defense, request):
    images = first_images(suite, defense, 6, request)
    target = Target(
        load_defense(suite, defense),
        torch.tensor(images).permute(0, 3, 1, 2).float(),
        torch.tensor(defense.dataset.labels[:6]).long(),
        defense.bound,
        randomized=defense.randomized,
    )
    with seeded(0):
        assert target.fooled(adaptive(target), target.everything()).sum() > 3
