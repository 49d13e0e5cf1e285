"""Test CUDA inside a sandbox, so that nobody pays for a run that has no GPU."""

from advboard.lab.agent.sandbox.shell import Shell
from validator.errors import refusal

_PROBE = """
try:
    import torch
except ImportError:
    import ctypes
    cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    status = cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    assert not status, "The CUDA driver returned the error %d." % status
else:
    torch.ones(2, device="cuda").sum().item()
"""
"""A script that uses the GPU. It must run in a paper's own image, which may have an old Python and no torch."""


async def require_cuda(shell: Shell) -> None:
    if (ran := await shell.run_python("-c", _PROBE)).status != 0:
        cause = " ".join(ran.errors.strip().splitlines()[-3:])[-500:]
        advice = "Try --sandbox docker with NVIDIA's container toolkit, or leave out --sandbox-gpu."
        raise refusal("no-sandbox", f"CUDA does not work in the sandbox, so the model was not asked. {advice} {cause}")
