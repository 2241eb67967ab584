"""A FUSE mount on the host, for another sandbox to use. It goes when this process does, however that ends."""

import os
import shutil
import socket
import subprocess
from contextlib import ExitStack
from typing import Self

from gatewayd.errors import SetupError
from gatewayd.sandbox.plan import check_workspace, within

# Waits for its input to close. fusermount3's own auto_unmount first probes the mount, and leaves it in place if the
# probe fails in any but one way, as it does when the server dies during the probe.
_UNMOUNT_AT_END = 'trap "" HUP INT TERM; read -r _; exec "$0" -u -z -q -- "$1"'


class Mount:
    """Enter it before `confine`, which forbids mounting. Then serve `fuse`, the /dev/fuse descriptor."""

    def __init__(self, folder: str, workspace: str, *, allow_other: bool = False, read_only: bool = False) -> None:
        self.folder, self._workspace = os.path.realpath(folder), os.path.realpath(workspace)
        self._options = ["default_permissions", "nosuid", "nodev", "fsname=gatewayd", "subtype=gatewayd"]
        self._options += ["allow_other"] * allow_other + ["ro"] * read_only

    def __enter__(self) -> Self:
        check_workspace(self._workspace)
        self._check_folder()
        if not (program := find_program("fusermount3", self._workspace)):
            raise SetupError("fusermount3 is missing. Install it: `sudo apt install fuse3`, or the like.")
        os.close(open_fuse_device())
        with ExitStack() as undo:
            self.fuse = self._mount(program)
            undo.callback(os.close, self.fuse)
            unmounter = ["/bin/sh", "-c", _UNMOUNT_AT_END, program, self.folder]
            undo.enter_context(
                subprocess.Popen(
                    unmounter, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, cwd="/", start_new_session=True
                )
            )
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def _check_folder(self) -> None:
        if within(self.folder, self._workspace):
            raise SetupError(f"{self.folder} is in the workspace, so the view would hold itself. Mount it elsewhere.")
        try:
            entries = os.listdir(self.folder)
        except FileNotFoundError:
            raise SetupError(f"{self.folder} does not exist. Make an empty folder to mount the view on.") from None
        except OSError as error:
            raise SetupError(
                f"The view cannot be mounted on {self.folder}: {error.strerror}. Name an empty folder,"
                " or clear a dead mount with `fusermount3 -u`."
            ) from None
        if entries:
            raise SetupError(f"{self.folder} is not empty, and the view would cover its files. Name an empty folder.")

    def _mount(self, program: str) -> int:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                done = subprocess.run(
                    [program, "-o", ",".join(self._options), "--", self.folder],
                    env={"_FUSE_COMMFD": str(theirs.fileno())},
                    pass_fds=[theirs.fileno()],
                    capture_output=True,
                    check=False,
                )
            descriptors = socket.recv_fds(ours, 1, 1)[1]
        if b"user_allow_other" in done.stderr:
            raise SetupError("--allow-other needs the line `user_allow_other` in /etc/fuse.conf. Add it as root.")
        if not descriptors:
            raise SetupError(f"The view cannot be mounted on {self.folder}: {os.fsdecode(done.stderr).strip()}")
        os.set_inheritable(descriptors[0], False)
        return descriptors[0]


def open_fuse_device() -> int:
    try:
        return os.open("/dev/fuse", os.O_RDWR)
    except PermissionError:
        remedy = "Let every user open it, as distributions do: `sudo chmod 666 /dev/fuse`."
    except OSError:
        remedy = "Install fuse3 and run `sudo modprobe fuse`."
    raise SetupError(f"FUSE is not available: /dev/fuse cannot be opened. {remedy} In a container: --device /dev/fuse.")


def find_program(name: str, workspace: str) -> str | None:
    """On PATH, but not in the workspace (an active `.venv`), where a sandbox could have put it to be run outside."""
    outside = [
        folder
        for folder in os.get_exec_path()
        if os.path.isabs(folder) and not within(folder, workspace) and not within(os.path.realpath(folder), workspace)
    ]
    return shutil.which(name, path=os.pathsep.join(outside))
