"""A command that root starts has no capabilities, but is still the owner of most of the machine. This undoes that."""

import os
import subprocess
from contextlib import suppress
from functools import partial
from pathlib import Path

from gatewayd.sandbox import kernel
from gatewayd.sandbox.plan import Plan, within

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "console")
_NOBODY = 65534


def disown_system_folders(plan: Plan) -> None:
    """In a new mount namespace, has these folders belong to no one, so that only what everyone may read is readable.

    It takes CAP_SYS_ADMIN and a file system with id-mapped mounts, so /etc is searched instead (`surroundings.py`).
    A folder that holds the private home or a named tool is left as it is.
    """
    needed = [os.path.realpath(path) for path in (plan.home, *plan.tools, *(bind.real for bind in plan.binds))]
    with suppress(OSError, subprocess.SubprocessError):
        kernel.unshare(kernel.NEW_MOUNT)
        kernel.mount("", "/", kernel.DOWNSTREAM | kernel.RECURSIVE)
        namespace = _namespace_without_root()
        for folder in ("/usr", "/opt"):
            if not any(within(path, folder) for path in needed):
                with suppress(OSError):
                    kernel.attach(kernel.copy_with_ids(folder, namespace), folder)


def _namespace_without_root() -> int:
    enter = partial(kernel.unshare, kernel.NEW_USER)
    with subprocess.Popen(["cat"], env={}, preexec_fn=enter, stdin=subprocess.PIPE) as holder:  # noqa: PLW1509
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{holder.pid}", name).write_text(f"{_NOBODY} {_NOBODY} 1")
        return os.open(f"/proc/{holder.pid}/ns/user", os.O_RDONLY)


def restrain(sysctls: int) -> None:
    """Inside the sandbox, keeps the kernel's settings and the device nodes from being changed by their owner."""
    for path in ("/proc", *(f"/dev/{name}" for name in _DEVICES)):
        if os.path.exists(path):
            kept = os.statvfs(path).f_flag & (kernel.NO_SUID | kernel.NO_DEV | kernel.NO_EXEC)
            kernel.mount("", path, kernel.REMOUNT | kernel.BIND | kernel.READ_ONLY | kept)
    # In a user namespace of its own it could mount the control groups afresh, and writable.
    os.write(os.open("user/max_user_namespaces", os.O_WRONLY, dir_fd=sysctls), b"0")
