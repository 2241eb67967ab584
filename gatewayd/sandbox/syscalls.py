"""The seccomp filter: what namespaces do not separate. It refuses little, so that debuggers and sandboxes work."""

import ctypes
import errno
import os
import termios

from gatewayd.errors import SetupError

_ALLOW, _FAIL_WITH, _MASKED_EQUAL = 0x7FFF0000, 0x50000, 7
# A program can make the calls of these architectures too, under other numbers.
_ALSO_RUNS = {"x86_64": (b"x86", b"x32"), "aarch64": (b"arm",)}


class _Comparison(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    )


class SyscallFilter:
    """Built while the host's libraries are in reach, and loaded just before the command starts."""

    def __init__(self) -> None:
        try:
            self._library = library = ctypes.CDLL("libseccomp.so.2")
        except OSError:
            raise SetupError("libseccomp is missing. Install it: `sudo apt install libseccomp2`.") from None
        library.seccomp_init.restype = ctypes.c_void_p
        self._filter = ctypes.c_void_p(library.seccomp_init(_ALLOW))
        for name in _ALSO_RUNS.get(os.uname().machine, ()):
            _check(library.seccomp_arch_add(self._filter, library.seccomp_arch_resolve_name(name)))
        # These two type into a terminal. The kernel ignores the upper half of a request, so the filter must too.
        for request in (termios.TIOCSTI, termios.TIOCLINUX):
            self._refuse(b"ioctl", errno.EPERM, _Comparison(1, _MASKED_EQUAL, 0xFFFFFFFF, request))
        # The user's keyrings hold tickets and passphrases. Programs cope with a kernel that has none.
        for call in (b"keyctl", b"add_key", b"request_key"):
            self._refuse(call, errno.ENOSYS)

    def load(self) -> None:
        _check(self._library.seccomp_load(self._filter))

    def _refuse(self, call: bytes, error: int, *conditions: _Comparison) -> None:
        number = self._library.seccomp_syscall_resolve_name(call)
        array = (_Comparison * len(conditions))(*conditions)
        _check(self._library.seccomp_rule_add_array(self._filter, _FAIL_WITH | error, number, len(array), array))


def _check(result: int) -> None:
    if result < 0:
        raise OSError(-result, f"seccomp: {os.strerror(-result)}")
