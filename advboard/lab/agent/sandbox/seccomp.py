"""The system calls that would reach around bubblewrap's namespaces or the caps, as a filter for `--seccomp`."""

import errno
import struct

MACHINES = ("x86_64", "aarch64")
"""Each pair below is in this order. The numbers are those of the kernel's audit.h and unistd.h."""

_ARCHITECTURE = (0xC000003E, 0xC00000B7)
_SOCKET, _CLONE = (41, 198), (56, 220)
_ABSENT = {
    # A namespace of its own would let a command mount a disk with no cap. libc falls back from clone3 to clone.
    "unshare": (272, 97),
    "clone3": (435, 435),
    # Memory that belongs to no process.
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "shmget": (29, 194),
    "semget": (64, 190),
    "msgget": (68, 186),
    # The user's keyring, which no namespace hides.
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    # It makes sockets without calling `socket`.
    "io_uring_setup": (425, 425),
}

_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_AT_NUMBER, _AT_ARCHITECTURE, _AT_FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_X32, _AF_UNIX, _CLONE_NEWUSER = 0x40000000, 1, 0x10000000


def _step(code: int, value: int, skip_if_so: int = 0, skip_if_not: int = 0) -> bytes:
    return struct.pack("=HBBI", code, skip_if_so, skip_if_not, value)


def program(machine: str, *, gpu: bool = False) -> bytes:
    """Return the filter as classic BPF. Only local sockets are allowed: a network namespace does not cover vsock."""
    at = MACHINES.index(machine)
    allow, deny, absent = (_step(_RETURN, value) for value in (_ALLOW, _FAIL | errno.EPERM, _FAIL | errno.ENOSYS))
    argument = _step(_LOAD, _AT_FIRST_ARGUMENT)
    # NVIDIA's driver is reported to need memfd_create.
    refused = [numbers for name, numbers in _ABSENT.items() if not (gpu and name == "memfd_create")]
    steps = [
        *(_step(_LOAD, _AT_ARCHITECTURE), _step(_IF_EQUAL, _ARCHITECTURE[at], 1, 0), absent),
        *(_step(_LOAD, _AT_NUMBER), _step(_IF_ANY_BIT, _X32, 0, 1), absent),
        *(step for numbers in refused for step in (_step(_IF_EQUAL, numbers[at], 0, 1), absent)),
        *(_step(_IF_EQUAL, _SOCKET[at], 0, 4), argument, _step(_IF_EQUAL, _AF_UNIX, 0, 1), allow, deny),
        *(_step(_IF_EQUAL, _CLONE[at], 0, 3), argument, _step(_IF_ANY_BIT, _CLONE_NEWUSER, 0, 1), deny),
        allow,
    ]
    return b"".join(steps)
