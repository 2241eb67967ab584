"""The sandbox's first process, once it is inside: it starts the command, passes signals on and reaps orphans.

The command stays in the gateway's process group, so that the terminal and a pipeline treat it as any other program.
It cannot look into this process, which has capabilities that it lacks and is not dumpable.
"""

import os
import select
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from gatewayd.errors import SetupError
from gatewayd.landlock import isolate_self
from gatewayd.sandbox import kernel
from gatewayd.sandbox.channel import Kind, Message, receive, send
from gatewayd.sandbox.syscalls import SyscallFilter


class Command:
    def __init__(self, arguments: Sequence[str], cwd: str, env: Mapping[str, str]) -> None:
        self._arguments, self._cwd, self._env = arguments, cwd, env
        self._filter = SyscallFilter()
        # At its exit, dash returns the terminal to the group it started in, and fails if that group is outside.
        self._leads_terminal = os.path.basename(arguments[0]) in ("sh", "dash") and _is_interactive(arguments)
        self._last_capability = int(Path("/proc/sys/kernel/cap_last_cap").read_text())

    def run(self, channel: socket.socket) -> None:
        """Returns when the command or the gateway has ended."""
        kernel.prctl(kernel.SET_DUMPABLE, 0)
        try:
            os.chdir(self._cwd)
        except OSError as error:
            raise SetupError(
                f"The working directory {self._cwd} cannot be entered in the sandbox ({error.strerror})."
                " Change to a folder of the workspace that the policy allows."
            ) from None
        while signal.sigtimedwait(signal.valid_signals(), 0):
            pass  # The command has had none of the signals so far, so the gateway's copies must reach it.
        children_changed = _wake_on_children()
        try:
            # This process has one thread, so `preexec_fn` is safe.
            process = subprocess.Popen(self._arguments, env=self._env, preexec_fn=self._prepare)  # noqa: PLW1509
        except OSError as error:
            send(channel, Message(Kind.NOT_STARTED, error.errno or 0))
            return
        while True:
            if channel.fileno() in select.select([channel.fileno(), children_changed], [], [])[0]:
                message = receive(channel)
                if message.kind != Kind.SIGNAL:
                    return
                _pass_on(message.number, process.pid)
            else:
                os.read(children_changed, 4096)
                if _reap(process.pid, channel):
                    return

    def _prepare(self) -> None:
        if self._leads_terminal:
            os.setpgid(0, 0)
            os.tcsetpgrp(0, os.getpid())
        for capability in range(self._last_capability + 1):
            kernel.prctl(kernel.DROP_BOUNDING_CAPABILITY, capability)
        kernel.prctl(kernel.SET_NO_NEW_PRIVILEGES, 1)
        isolate_self()
        self._filter.load()
        signal.pthread_sigmask(signal.SIG_SETMASK, [])


def _is_interactive(shell: Sequence[str]) -> bool:
    try:
        return set(shell[1:]) <= {"-i", "-l"} and os.isatty(2) and os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False


def _wake_on_children() -> int:
    readable, writable = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writable, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
    return readable


def _pass_on(number: int, command: int) -> None:
    """A signal to the whole process group, such as Ctrl-C, is pending here too, and the command has had it already."""
    ours = signal.sigtimedwait([number], 0)
    from_outside = ours is not None and ours.si_pid == 0
    if not (from_outside and os.getpgid(command) == os.getpgrp()):
        os.kill(command, number)


def _reap(command: int, channel: socket.socket) -> bool:
    """Whether the command has ended."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG | os.WUNTRACED)
        if not pid:
            return False
        if pid == command and os.WIFSTOPPED(status):
            send(channel, Message(Kind.STOPPED, os.WSTOPSIG(status)))
        elif pid == command:
            code = os.waitstatus_to_exitcode(status)
            send(channel, Message(Kind.EXITED, code if code >= 0 else 128 - code))
            return True
