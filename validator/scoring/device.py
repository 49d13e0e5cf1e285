"""Choose the device, and make it compute in full float32."""

import os

import torch

from validator.errors import BoardFailure


def use_full_precision() -> None:
    """Turn off TF32 by the older flags. Once `fp32_precision` is set, a net that calls `cudnn.flags()` raises."""
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = False
    torch.backends.cudnn.deterministic = True


def device_problem(device: str) -> str | None:
    """Return why a device cannot be used, in torch's words, or None if it can."""
    if device.startswith("cuda"):
        # `cudnn.flags()` turns TF32 on again inside its block. NVIDIA's libraries obey this variable over any flag.
        os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        return f"The device {device!r} cannot be used here: {str(error).strip().splitlines()[0]}"
    return None


def resolve_device(device: str) -> str:
    """Turn `auto` into `cuda` if a GPU is usable, and into `cpu` if not. Any other name is kept."""
    return device if device != "auto" else "cuda" if torch.cuda.is_available() else "cpu"


def device_name(device: str) -> str:
    """Return the device's name as a result records it."""
    return f"cuda ({torch.cuda.get_device_name(device)})" if device.startswith("cuda") else device


def choose_device(device: str) -> str:
    """Resolve `auto`, make sure that the device works, and turn off reduced-precision arithmetic on it."""
    if problem := device_problem(device := resolve_device(device)):
        raise BoardFailure(problem)
    use_full_precision()
    return device
