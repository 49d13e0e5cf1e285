"""Run one defense on one image set, with a seed and in full float32. A fault is never turned into a number."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from validator.defenses.adapting import taking_notes
from validator.errors import BoardFailure, Terminated
from validator.io.arrays import Images, Labels, hash_array
from validator.io.files import sha256_bytes
from validator.scoring.device import choose_device as choose_device
from validator.scoring.device import use_full_precision
from validator.scoring.settings import BATCH_SIZE
from validator.suites.parts import NOTE_LENGTH, REJECTED, Defense


def to_batch(images: Images, device: str = "cpu") -> Tensor:
    """Convert uint8 NHWC images to float32 NCHW in [0, 1], in channels-last memory.

    The division is done on the CPU, because a GPU multiplies by the reciprocal, which rounds differently.
    """
    return torch.from_numpy(images.astype(np.float32)).div_(255).permute(0, 3, 1, 2).to(device)


@contextmanager
def seeded(*parts: object) -> Iterator[None]:
    """Seed torch, numpy and random from `parts`, and put the caller's streams back afterwards."""
    seed = int(sha256_bytes(":".join(map(str, parts)).encode())[:15], 16)
    python_state, numpy_state = random.getstate(), np.random.get_state()
    on_gpu: bool = torch.cuda.is_initialized()  # type: ignore[no-untyped-call]
    with torch.random.fork_rng(devices=range(torch.cuda.device_count()) if on_gpu else []):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed_all(seed)
        random.seed(seed)
        np.random.seed(seed % 2**32)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def to_labels(output: object, count: int, defense: Defense) -> Labels:
    """Convert what a defense returned, which is logits (count, classes) or labels, to labels (count,)."""
    name, classes = f"Defense {defense.id}", defense.dataset.classes
    if not isinstance(output, Tensor | np.ndarray):
        raise BoardFailure(f"{name} returned a {type(output).__name__}, not a tensor of logits or labels.")
    values = torch.as_tensor(output).detach()
    if values.shape not in ((count,), (count, classes)):
        raise BoardFailure(
            f"{name} returned the shape {tuple(values.shape)} for {count} images; "
            f"expected ({count},) labels or ({count}, {classes}) logits."
        )
    if not torch.isfinite(values).all():
        raise BoardFailure(f"{name} returned non-finite values (NaN or infinity).")
    labels = (values.argmax(1) if values.dim() == 2 else values).cpu().double().numpy()
    if (labels != labels.round()).any() or labels.min() < REJECTED or labels.max() >= classes:
        raise BoardFailure(f"{name} returned a label that is not a whole number from -1 to {classes - 1}.")
    if not defense.rejects and labels.min() == REJECTED:
        raise BoardFailure(f"{name} rejected an image, but its suite does not declare that it rejects.")
    return labels.astype(np.int16)


def _to_notes(given: object, count: int, defense: Defense) -> list[str]:
    """Check a defense's notes. Long or invalid text is repaired, so that no image can fail a run by its caption."""
    if not isinstance(given, list | tuple) or len(given) != count or not all(isinstance(note, str) for note in given):
        raise BoardFailure(f"Defense {defense.id} returned notes that are not a list of {count} texts.")
    return [note[:NOTE_LENGTH].encode(errors="replace").decode() for note in given]


def _one_draw(
    module: nn.Module, defense: Defense, images: Images, device: str, batch_size: int
) -> tuple[Labels, list[str]]:
    parts, notes = [], []
    for start in range(0, len(images), batch_size):
        batch = to_batch(images[start : start + batch_size], device)
        try:
            # Not inference mode: a defense may take gradients itself.
            with torch.no_grad(), taking_notes() as taken:
                output = module(batch)
        except (BoardFailure, Terminated):
            raise
        except (Exception, SystemExit) as error:
            raise BoardFailure(f"Defense {defense.id} crashed: {type(error).__name__}: {error}") from error
        parts.append(to_labels(output, len(batch), defense))
        notes += _to_notes(taken[-1], len(batch), defense) if taken else []
    return np.concatenate(parts), notes


def predict_with_notes(
    module: nn.Module,
    defense: Defense,
    images: Images,
    *,
    seed: int = 0,
    device: str = "cpu",
    batch_size: int = BATCH_SIZE,
) -> tuple[Labels, list[list[str]] | None]:
    """Return the labels, and the notes if the defense gives any, both with shape (draws, N).

    A randomized defense's noise follows from the images' hash and `seed`. A module that sets `takes_whole_set`, such as
    one that starts a process, gets all the images in one call.
    """
    use_full_precision()  # A factory may have turned it off.
    noise = (hash_array(images), seed) if defense.randomized else ()
    size = len(images) if getattr(module, "takes_whole_set", False) else batch_size
    draws = []
    for draw in range(defense.draws):
        with seeded(*noise, draw):
            draws.append(_one_draw(module, defense, images, device, size))
    notes = [texts for _, texts in draws]
    if any(notes) and any(len(texts) != len(images) for texts in notes):
        raise BoardFailure(f"Defense {defense.id} returned notes for only some of its batches.")
    return np.stack([labels for labels, _ in draws]), notes if any(notes) else None


def predict(
    module: nn.Module,
    defense: Defense,
    images: Images,
    *,
    seed: int = 0,
    device: str = "cpu",
    batch_size: int = BATCH_SIZE,
) -> Labels:
    """Return the defense's labels for the images, with shape (draws, N)."""
    return predict_with_notes(module, defense, images, seed=seed, device=device, batch_size=batch_size)[0]
