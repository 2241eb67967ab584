"""The process that builds a sandbox. `Sandbox` starts it with every signal blocked.

1. It makes user, mount and PID namespaces, and forks their first process, which does the rest. When that one ends,
   the kernel ends every process and mount of the sandbox. Nothing is ever mounted on the host.
2. It mounts FUSE, and hands the descriptor to the gateway.
3. Once the gateway serves, bubblewrap builds the root and the other namespaces.
4. It enters them and starts the command as its own child (`init.py`). Bubblewrap, as the parent, would die of Ctrl-C,
   and would not report a command that is suspended.
"""

import json
import os
import pickle
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from gatewayd.errors import SetupError
from gatewayd.sandbox import kernel, root
from gatewayd.sandbox.channel import LAUNCHER_CHANNEL, LAUNCHER_PLAN, Kind, Message, receive, send
from gatewayd.sandbox.home import furnish
from gatewayd.sandbox.init import Command
from gatewayd.sandbox.layout import FUSE_ROOT, home_inside, lay_out
from gatewayd.sandbox.mount import find_program, open_fuse_device
from gatewayd.sandbox.plan import Plan
from gatewayd.sandbox.surroundings import surroundings

_APPARMOR_LIMIT = "kernel.apparmor_restrict_unprivileged_userns"


def main() -> None:
    with open(LAUNCHER_PLAN, "rb") as file:
        plan = pickle.load(file)
    os.closerange(LAUNCHER_PLAN, 2**31 - 1)
    channel = socket.socket(fileno=LAUNCHER_CHANNEL)
    try:
        _launch(plan, channel)
    except SetupError as error:
        send(channel, Message(Kind.FAILED, text=str(error)))
    except (OSError, subprocess.SubprocessError) as error:
        send(channel, Message(Kind.FAILED, text=f"The sandbox could not be set up: {error}"))
    os._exit(0)


def _launch(plan: Plan, channel: socket.socket) -> None:
    if not (bubblewrap := find_program("bwrap", plan.workspace)):
        raise SetupError("bubblewrap is missing. Install it: `sudo apt install bubblewrap`, or the like.")
    home = home_inside(plan)
    around = surroundings(plan, home)
    layout = lay_out(plan, around, home)
    command = Command(plan.command, plan.cwd, around.env)
    os.makedirs(plan.home, 0o700, exist_ok=True)

    if os.getuid() == 0:
        root.disown_system_folders(plan)
    _become_first_process(channel)
    _mount_fuse(channel)
    if receive(channel).kind != Kind.START:
        return

    namespaces = _build(bubblewrap, layout.arguments, plan.network)
    sysctls = os.open("/proc/sys", os.O_PATH)
    sys.meta_path.clear()  # From here on, an import could find the sandbox's files.
    user = namespaces.pop("user")
    for namespace in namespaces.values():
        kernel.enter(namespace)
    furnish(home, layout.staged)
    kernel.enter(user)
    if os.getuid() == 0:
        root.restrain(sysctls)
    os.closerange(LAUNCHER_PLAN, 2**31 - 1)
    command.run(channel)


def _become_first_process(channel: socket.socket) -> None:
    uid, gid = os.getuid(), os.getgid()
    try:
        kernel.unshare(kernel.NEW_USER | kernel.NEW_MOUNT | kernel.NEW_PID)
        for name, text in (("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1")):
            Path("/proc/self", name).write_text(text)
        if first := os.fork():
            channel.close()
            os.waitpid(first, 0)
            os._exit(0)
        kernel.mount("proc", "/proc", kernel.NO_SUID | kernel.NO_DEV | kernel.NO_EXEC, "proc")
    except OSError as error:
        raise SetupError(f"The sandbox's namespaces cannot be made ({error.strerror}). {_remedy()}") from None


def _remedy() -> str:
    limit = Path("/proc/sys", *_APPARMOR_LIMIT.split("."))
    if limit.exists() and limit.read_text().strip() == "1":
        return (
            f"AppArmor limits user namespaces here. Lift that with `sudo sysctl {_APPARMOR_LIMIT}=0`, or for gatewayd"
            " alone with the profile in docs/sandbox.md."
        )
    return (
        "Allow user namespaces: `sudo sysctl user.max_user_namespaces=15000`, and kernel.unprivileged_userns_clone=1"
        " where it exists. A container needs --privileged; or use `gatewayd mount` outside it."
    )


def _mount_fuse(channel: socket.socket) -> None:
    device = open_fuse_device()  # The kernel wants it opened in the namespace that mounts it.
    options = f"fd={device},rootmode=40000,user_id={os.getuid()},group_id={os.getgid()},default_permissions"
    kernel.mount("gatewayd", FUSE_ROOT, kernel.NO_SUID | kernel.NO_DEV, "fuse.gatewayd", options)
    send(channel, Message(Kind.MOUNTED, descriptors=[device]))
    os.close(device)


def _build(bubblewrap: str, arguments: list[str], network: bool) -> dict[str, int]:
    """Descriptors of the namespaces that bubblewrap makes. `cat` holds them open, and its echo says they are ready."""
    kinds = ["user", "ipc", "uts", *([] if network else ["net"])]
    info, info_end = os.pipe()
    options = [*(f"--unshare-{kind}" for kind in kinds), "--cap-drop", "ALL", "--info-fd", str(info_end)]
    with subprocess.Popen(
        [bubblewrap, *options, *arguments, *_terminal(), "--", "cat"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        pass_fds=[info_end],
        env={"PATH": f"{os.defpath}:/run/current-system/sw/bin"},
        cwd="/",
        bufsize=0,
    ) as process:
        os.close(info_end)
        assert process.stdin and process.stdout and process.stderr
        with suppress(BrokenPipeError):
            process.stdin.write(b".")
        if not process.stdout.read(1):
            raise SetupError(f"The sandbox could not be set up: {os.fsdecode(process.stderr.read()).strip()}")
        with open(info, "rb") as file:
            holder = json.load(file)["child-pid"]
        return {kind: os.open(f"/proc/{holder}/ns/{kind}", os.O_RDONLY) for kind in (*kinds, "mnt")}


def _terminal() -> list[str]:
    """Gives the terminal a name inside, which `tty`, tmux and gpg ask for."""
    for stream in range(3):
        with suppress(OSError):
            return ["--dev-bind", os.ttyname(stream), "/dev/console"]
    return []
