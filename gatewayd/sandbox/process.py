"""A sandbox, as the gateway sees it. `launcher.py` is the other end."""

import errno
import fcntl
import os
import pickle
import select
import shutil
import signal
import socket
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Self

from gatewayd.errors import SetupError
from gatewayd.sandbox.channel import LAUNCHER_CHANNEL, LAUNCHER_PLAN, Kind, Message, receive, send
from gatewayd.sandbox.plan import Plan

_PASSED_ON = (
    signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH,
    signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU, signal.SIGCONT,
)  # fmt: skip
_LAUNCH = "import sys; sys.path[:] = sys.argv[1:]; from gatewayd.sandbox.launcher import main; main()"


class NotStarted(SetupError):
    """The command could not be run. `status` is what a shell would exit with."""

    def __init__(self, command: str, error: int) -> None:
        self.status = 127 if error == errno.ENOENT else 126
        if error != errno.ENOENT:
            message = f"{command} cannot be run in the sandbox: {os.strerror(error)}."
        elif found := shutil.which(command):
            message = (
                f"{command} is at {os.path.realpath(found)}, but the sandbox cannot see it or its interpreter."
                " Name the folder that it is installed in with --tool, or under sandbox.tools in the policy."
            )
        else:
            message = f"{command} was not found. Check its name and PATH, and name its folder with --tool."
        super().__init__(message)


class Sandbox:
    """Enter it early, and before `confine`: it is prepared in another process meanwhile. Then serve `fuse`, and `run`.

    Leaving it, or this process's death, ends everything inside.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._fuse: int | None = None
        self.owner = os.getuid(), os.getgid()
        """The only ids that exist inside. The kernel refuses changes to a file that the view gives any other."""

    def __enter__(self) -> Self:
        for stream in range(3):
            with suppress(OSError):
                if stat.S_ISDIR(os.fstat(stream).st_mode):
                    raise SetupError("A standard stream is a folder, which would lead out of the sandbox.")
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs, open(os.memfd_create("plan"), "w+b") as plan:
            pickle.dump(self._plan, plan)
            plan.seek(0)
            self._launcher = _spawn_launcher({LAUNCHER_CHANNEL: theirs.fileno(), LAUNCHER_PLAN: plan.fileno()})
        return self

    def __exit__(self, *_: object) -> None:
        self._end()
        if self._fuse is not None:
            os.close(self._fuse)

    @property
    def fuse(self) -> int:
        """The mount's /dev/fuse descriptor. Waits for it, and raises SetupError if the machine lacks something."""
        if self._fuse is None:
            message = receive(self._channel)
            if message.kind != Kind.MOUNTED:
                raise _failure(message)
            (self._fuse,) = message.descriptors
            os.set_inheritable(self._fuse, False)
        return self._fuse

    def run(self) -> int:
        """The command's exit status, or 128 + its signal. Call it in the main thread, while others serve `fuse`.

        When it returns, every process inside has ended, and reading `fuse` fails with ENODEV.
        """
        assert self._fuse is not None, "nothing serves the view"
        with _catching_signals() as signals:
            send(self._channel, Message(Kind.START))
            while (message := self._next_message(signals)).kind == Kind.STOPPED:
                self._suspend(message.number)
            self._end()
        _take_back_terminal()
        if message.kind == Kind.NOT_STARTED:
            raise NotStarted(self._plan.command[0], message.number)
        if message.kind != Kind.EXITED:
            raise _failure(message)
        return message.number

    def _end(self) -> None:
        if self._channel.fileno() >= 0:
            self._channel.close()
            with suppress(ChildProcessError):
                os.waitpid(self._launcher, 0)

    def _next_message(self, signals: int) -> Message:
        """Signals are passed on meanwhile."""
        waiting = select.poll()  # Unlike `select`, it takes descriptors above 1,023.
        waiting.register(signals, select.POLLIN)
        waiting.register(self._channel, select.POLLIN)
        while signals in dict(waiting.poll()):
            for number in os.read(signals, 256):
                if number in _PASSED_ON:
                    send(self._channel, Message(Kind.SIGNAL, number))
        return receive(self._channel)

    def _suspend(self, cause: int) -> None:
        """Stops the job after the command has stopped, and no sooner: an editor needs the view to put itself away."""
        if not os.isatty(0) and cause == signal.SIGSTOP:
            return  # No shell waits for this, and whoever stopped the command may need the view.
        caught = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        os.kill(0 if os.isatty(0) else os.getpid(), signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, caught)


@contextmanager
def _catching_signals() -> Iterator[int]:
    """A pipe that gets each signal's number.

    A handler would not do: Python runs it only when the main thread wakes, and a signal that another thread takes, or
    that comes just before a call blocks, does not wake it.
    """
    readable, writable = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    with ExitStack() as restore:
        restore.callback(os.close, readable)
        restore.callback(os.close, writable)
        restore.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writable, warn_on_full_buffer=False))
        for number in _PASSED_ON:
            restore.callback(signal.signal, number, signal.signal(number, lambda *_: None))
        yield readable


def _spawn_launcher(descriptors: dict[int, int]) -> int:
    package_root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    arguments = [sys.executable, "-I", "-S", f"-Xutf8={sys.flags.utf8_mode}", "-c", _LAUNCH, *sys.path, package_root]
    with ExitStack() as copies:
        actions = []
        for target, source in descriptors.items():
            copy = fcntl.fcntl(source, fcntl.F_DUPFD_CLOEXEC, max(descriptors) + 1)  # Clear of every target.
            copies.callback(os.close, copy)
            actions.append((os.POSIX_SPAWN_DUP2, copy, target))
        return os.posix_spawn(
            sys.executable,
            arguments,
            os.environ,
            file_actions=actions,
            setsigmask=signal.valid_signals(),
            setsigdef=[signal.SIGCHLD],
        )


def _failure(message: Message) -> SetupError:
    return SetupError(message.text or "The sandbox was ended from outside.")


def _take_back_terminal() -> None:
    """A shell inside takes the terminal for its jobs, and cannot name our process group to give it back."""
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        try:
            os.killpg(os.tcgetpgrp(terminal.fileno()), 0)
        except ProcessLookupError:
            before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])
            os.tcsetpgrp(terminal.fileno(), os.getpgrp())
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
