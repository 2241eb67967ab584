"""The sandbox and the host mount, on the real kernel and bubblewrap, around a tiny FUSE server."""

import fcntl
import json
import os
import pty
import select
import shlex
import signal
import socket
import struct
import subprocess
import sys
import termios
from contextlib import contextmanager
from pathlib import Path

import landlockpy
import pytest
from support import REPO, need, until

from gatewayd.errors import SetupError
from gatewayd.sandbox.mount import Mount
from gatewayd.sandbox.plan import Plan

DRIVER = [sys.executable, str(REPO / "tests/sandbox_driver.py")]
PYTHON = os.path.realpath(sys.executable)
NOBODY = 65534
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
as_root = pytest.mark.skipif(os.getuid() != 0, reason="needs root")


class Machine:
    """A user's home folder that holds a workspace and a state directory."""

    def __init__(self, top):
        self.top, self.home = top, top / "me"
        self.work, self.state = self.home / "project", self.home / ".local/state/gatewayd"
        self.put(self.work / "real", "real workspace")
        self.put(self.state / "key", "real state")
        self.env = {"HOME": str(self.home), "PATH": f"{self.home}/.local/bin:/usr/bin:/bin:/usr/sbin", "TERM": "xterm"}
        self.prefix = []

    def put(self, path, text, mode=0o755):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    def privately(self, setup, *then):
        """Has the gateway start in a mount namespace of its own, after the shell commands in `setup`."""
        self.prefix = ["unshare", "--mount", "sh", "-ec", f'{setup}\nexec "$@"', "-", *then]

    def become_ordinary(self):
        if os.getuid() != 0:
            return
        spare, python = self.top / "spare", Path(sys.base_prefix)
        spare.mkdir()
        setup = f"mount -t tmpfs none {spare}; mknod -m 666 {spare}/fuse c 10 229; mount --bind {spare}/fuse /dev/fuse"
        for closed in [folder for folder in python.parents if not folder.stat().st_mode & 1][-1:]:
            setup += f"""; mkdir {spare}/python; mount --bind {python} {spare}/python; mount -t tmpfs none {closed}
                mkdir -p {python}; mount --bind {spare}/python {python}"""
        setup += f"; chown -Rh {NOBODY}:{NOBODY} {self.home}; chmod 755 {self.top}"
        self.privately(setup, "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups")

    def argv(self, command, tools=(), **fields):
        plan = {
            "command": ["sh", "-ec", command] if isinstance(command, str) else command,
            "cwd": self.work,
            "workspace": self.work,
            "home": self.state / "home",
            "views": [["work", self.work]],
            "hidden": [self.state],
            "tools": [sys.base_prefix, *tools],
        }
        return [*self.prefix, *DRIVER, "run", json.dumps(plan | fields, default=str)]

    def run(self, command, status=0, pass_fds=(), **fields):
        argv = self.argv(command, **fields)
        done = subprocess.run(
            argv, env=self.env, input="", capture_output=True, text=True, pass_fds=pass_fds, check=False
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout if status == 0 else done.stderr

    @contextmanager
    def started(self, command, **fields):
        """The command must print a line when it is ready."""
        with subprocess.Popen(self.argv(command, **fields), env=self.env, process_group=0, **PIPES) as process:
            try:
                assert process.stdout.readline()
                yield process
            finally:
                process.kill()


@pytest.fixture
def machine(host):
    need("bwrap")
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("/dev/fuse cannot be opened")
    return Machine(host.top)


@pytest.fixture(params=[pytest.param("root", marks=as_root), "ordinary"])
def anyone(request, machine):
    if request.param == "ordinary":
        machine.become_ordinary()
    return machine


def python(code):
    return [PYTHON, "-ISc", code]


def test_views_binds_and_the_home_folder(anyone):
    work, git = anyone.work, anyone.put(anyone.state / "git/HEAD", "private git\n").parent
    layout = {"views": [["work", work], ["note", "/usr/share/note", True]], "binds": [[git, work / ".git"]]}
    script = "pwd; cat seen .git/HEAD /usr/share/note; test ! -e real; echo new > .git/made; echo login > ~/kept"
    assert anyone.run(script, **layout) == f"{work}\nthrough the view\nprivate git\na host file\n"
    assert anyone.run("cat ~/kept; ls -A /tmp /dev/shm /run | grep -v :") == f"login\n\n\n{anyone.top.name}\n"
    assert (git / "made").exists() and os.listdir(work) == ["real"] and not (anyone.home / "kept").exists()


def test_the_command_has_no_privilege_and_none_of_our_descriptors(anyone):
    script = """
        grep -E '^(Cap|SigBlk)' /proc/self/status | cut -f2 | sort -u
        grep -q '^SigIgn.*0000000$' /proc/self/status
        ls /proc/$$/fd
        for file in /etc/shadow /proc/1/environ /proc/1/maps; do cat $file && exit 1; done
        for file in /usr /etc /etc/passwd / /proc/sys/kernel/core_pattern; do test -w $file && exit 2; done
        umount -l ~/project && exit 3
        chmod "$(stat -c %a /dev/null)" /dev/null && exit 4
        echo > /dev/null"""
    with open(anyone.work / "real") as inherited:
        assert anyone.run(script, pass_fds=[inherited.fileno()]).split() == ["0" * 16, "0", "1", "2"]


def test_an_ordinary_user_can_nest_a_sandbox(machine):
    machine.become_ordinary()
    nested = "bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc cat seen"
    assert machine.run(nested) == "through the view\n"


@as_root
def test_root_reads_only_what_everyone_can_in_system_folders(machine):
    system = machine.top / "system"
    machine.put(system / "app/public", "public\n", 0o644)
    machine.put(system / "app/private", "private\n", 0o600)
    machine.privately(f"mount --bind {system} /opt; mount --bind {system} /usr/local/etc")
    assert machine.run("unshare -U true && exit 1; cat /opt/app/* /usr/local/etc/app/* || true") == "public\n" * 2


def test_only_named_variables_pass(machine):
    machine.env |= {"WANTED": "yes", "OTHER": "no", "LC_ALL": "C.UTF-8", "https_proxy": "http://proxy.invalid"}
    seen = dict(row.split("=", 1) for row in machine.run(["env"], env=["WANTED", "SET=a=b", "UNSET"]).splitlines())
    assert seen.keys() == {"HOME", "PWD", "PATH", "TERM", "LC_ALL", "WANTED", "SET"} and seen["SET"] == "a=b"


def test_a_tool_folder_uncovers_nothing_even_later(machine):
    tools, policy = machine.top / "tools", machine.top / "tools/etc/policy.yaml"
    machine.put(tools / "etc/tool", "a tool\n")
    machine.put(policy, "real policy")
    machine.put(machine.home / ".ssh/key", "real key")
    machine.put(machine.work / "vendor/file", "real workspace")
    (tools / "link").symlink_to(machine.work / "vendor")
    (machine.work / "sdk").symlink_to(machine.home / ".ssh")
    named = [machine.top, tools / "link", machine.work / "vendor", machine.work / "sdk", machine.state]
    script = f"echo; read go; cat {tools}/etc/tool vendor/file || grep -Rh real {machine.top}"
    with machine.started(script, tools=named, hidden=[machine.state, policy]) as process:
        machine.put(tools / "etc/saved", "real policy, edited").replace(policy)
        assert process.communicate("\n")[0] == "a tool\n"


@as_root
def test_another_mount_of_the_workspace_is_hidden_too(machine):
    tools = machine.put(machine.top / "tools/tool", "a tool\n").parent
    (tools / "same home").mkdir()
    machine.privately(f"mount --bind {machine.home} '{tools}/same home'")
    assert machine.run(f"grep -rh '' {tools}", tools=[tools]) == "a tool\n"


def test_programs_in_the_home_folder_run_without_their_credentials(anyone):
    home = anyone.home
    program = anyone.put(home / ".local/share/uv/tools/greet/bin/greet", "#!/bin/sh\nexec ~/.cargo/bin/hello\n")
    anyone.put(home / ".cargo/bin/hello", "#!/bin/sh\necho hello\n")
    anyone.put(home / ".nvm/versions/node/v1/bin/node", "#!/bin/sh\necho node\n")
    for name in (".cargo/credentials.toml", ".nvm/versions/node/v1/etc/npmrc", ".local/share/uv/credentials/a"):
        anyone.put(home / name, "a login")
    (home / ".local/bin").mkdir()
    (home / ".local/bin/greet").symlink_to(program)
    script = "greet; ~/.nvm/versions/node/v1/bin/node; mkdir ~/.cargo/registry; grep -rs 'a login' ~ || true"
    assert anyone.run(script) == "hello\nnode\n"


def test_a_link_left_in_the_private_home_leads_no_mount_point_out(machine):
    outside = machine.top / "elsewhere"
    machine.run(f"ln -s {outside} ~/.cargo")
    machine.put(machine.home / ".cargo/bin/tool", "a tool\n")
    assert machine.run("cat ~/.cargo/bin/tool") == "a tool\n" and os.listdir(outside) == []


def test_the_network_is_the_sandboxs_own_unless_asked_for(machine):
    abstract = f"\0{machine.top}"
    authority = machine.put(machine.top / "company/ca.crt", "an authority")
    machine.env |= {"SSL_CERT_FILE": str(authority), "https_proxy": "proxy"}
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.create_server(abstract, family=socket.AF_UNIX):
        probe = python(f"""from socket import *; import os
own = create_server(("127.0.0.1", 0))
print(*(socket(family).connect_ex(address) == 0 for family, address in
    [(AF_INET, own.getsockname()), (AF_INET, {tcp.getsockname()}), (AF_UNIX, {abstract!r})]))
print(os.getenv("https_proxy"), os.path.exists(os.getenv("SSL_CERT_FILE", "")))""")
        assert machine.run(probe) == "True False False\nNone False\n"
        assert machine.run(probe, network=True) == f"True True {landlockpy.abi_version() < 6}\nproxy True\n"


def test_exit_status(machine):
    machine.run("exit 7", status=7)
    machine.run("kill -KILL $$", status=128 + signal.SIGKILL)
    program = machine.put(machine.top / "sdk/program", "#!/bin/sh\n")
    assert f"is at {program}" in (message := machine.run([program], status=127)) and "--tool" in message
    assert "Permission denied" in machine.run(["./seen"], status=126)


LISTENER = python("""from signal import *
pthread_sigmask(SIG_BLOCK, valid_signals()); print(flush=True)
while True: print(sigwait(valid_signals()).name, flush=True)""")


def heard(process):
    """A byte at a time, since `select` knows nothing of a line that a buffer has taken."""
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([process.stdout], [], [], 30)[0], "no signal arrived"
        line += os.read(process.stdout.fileno(), 1) or b"\n"
    return line.decode().strip()


def test_each_signal_arrives_once(machine):
    with machine.started(LISTENER) as process:
        for send in (os.killpg, os.kill):
            for name in ("SIGHUP", "SIGINT", "SIGQUIT", "SIGWINCH", "SIGTERM"):
                send(process.pid, signal.Signals[name])
                assert heard(process) == name
                os.kill(process.pid, signal.SIGUSR1)  # It takes the same way as a second copy would.
                assert heard(process) == "SIGUSR1"


def test_no_signal_is_held_back_when_they_come_in_quick_succession(machine):
    with machine.started(LISTENER) as process:
        for send, number in [(os.killpg, signal.SIGHUP), (os.kill, signal.SIGUSR1)] * 1000:
            send(process.pid, number)
            while (name := heard(process)) != number.name:
                assert name == "SIGHUP"  # Two to the whole group that merge on their way can arrive as three.


@pytest.mark.parametrize("end", ["the command exits", "the gateway is killed"])
def test_nothing_stays_behind(machine, end):
    with machine.started("setsid sleep 600 & echo; read go") as process:
        assert str(machine.top) not in Path("/proc/self/mounts").read_text()
        if end == "the gateway is killed":
            process.kill()
        else:
            print(file=process.stdin, flush=True)
        assert process.communicate(timeout=30)[0] == ""  # The pipe closes only when `sleep` has ended.


def test_a_terminal_works_but_cannot_be_typed_into(machine):
    program = machine.put(
        machine.top / "tools/program.py",
        """import fcntl, os, signal, termios
try: fcntl.ioctl(0, termios.TIOCSTI, b"x")
except PermissionError: print("cannot", "type", os.ttyname(0))
signal.signal(signal.SIGWINCH, lambda *_: os.write(1, b"columns %d" % os.get_terminal_size().columns))
signal.signal(signal.SIGCONT, lambda *_: os.write(1, b"resumed"))
print("ready")
for line in open("/dev/tty"): print(line.upper())""",
    )
    gateway = machine.put(machine.top / "go", f"exec {shlex.join(machine.argv([PYTHON, program], [program]))}")
    shell = machine.put(machine.top / "shell", f"exec {shlex.join(machine.argv(['sh'], env=['PS1=inside>']))}")
    outer, inner = pty.openpty()

    def exchange(keys, expected):
        os.write(outer, keys.encode())
        seen = b""
        while expected.encode() not in seen:
            assert select.select([outer], [], [], 30)[0], seen
            seen += os.read(outer, 4096)

    streams = dict.fromkeys(("stdin", "stdout", "stderr"), inner)
    with subprocess.Popen(["setsid", "--ctty", "bash", "--norc", "-i"], env=machine.env, **streams):
        try:
            exchange(f"sh {gateway}\n", "cannot type /dev/console\r\nready")
            fcntl.ioctl(outer, termios.TIOCSWINSZ, struct.pack("4H", 30, 111, 0, 0))
            exchange("", "columns 111")
            exchange("\x1a", "Stopped")
            exchange("fg\n", "resumed")
            exchange("typed\n", "TYPED")
            exchange("\x03", "KeyboardInterrupt")
            exchange("echo status $?\n", "status 130")
            exchange(f"sh {shell}; echo status $?\n", "inside>")
            exchange("exit 4\n", "status 4")
        finally:
            os.close(outer)
            os.close(inner)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="calls keyctl by its number")
def test_there_is_no_keyring(machine):
    probe = "import ctypes as c, errno; c.CDLL(None, use_errno=True).syscall(250, 0, -1, 0)"
    assert machine.run(python(f"{probe}; print(errno.errorcode[c.get_errno()])")) == "ENOSYS\n"


def test_what_is_missing_is_named_with_its_remedy(machine):
    machine.prefix = ["bwrap", "--unshare-user", "--disable-userns", "--dev-bind", "/", "/"]
    assert "user.max_user_namespaces" in machine.run("true", status=125)
    machine.prefix = ["unshare", "-rm", "sh", "-ec", 'mount -t tmpfs none /dev; exec "$@"', "-"]
    assert "modprobe fuse" in machine.run("true", status=125)
    machine.prefix, machine.env["PATH"] = [], str(machine.put(machine.work / "bin/bwrap", "#!/bin/sh\n").parent)
    assert "apt install bubblewrap" in machine.run("true", status=125)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"workspace": "/"}, "home folder"),
        ({"workspace": os.path.expanduser("~")}, "home folder"),
        ({"workspace": "/no/such"}, "not a folder"),
        ({"command": []}, "no command"),
        ({"tools": ["/no/such"]}, "does not exist"),
        ({"tools": [os.path.expanduser("~")]}, "too much"),
        ({"env": ["=x"]}, "NAME=VALUE"),
    ],
)
def test_a_plan_that_cannot_work_is_refused(host, fields, cause):
    with pytest.raises(SetupError, match=cause):
        Plan(**{"command": ["true"], "cwd": "/", "workspace": str(host.work), "home": "/h", "views": []} | fields)


@pytest.mark.parametrize("end", [signal.SIGTERM, signal.SIGKILL])
def test_a_host_mount_goes_with_its_server(anyone, end):
    need("fusermount3")
    folder = anyone.home / "a view"
    folder.mkdir()
    options = json.dumps({"folder": str(folder), "workspace": str(anyone.work)})
    script = 'setsid "$@" & read go; cat "$0/note"; read name; kill -$name -$!; wait; echo ended; read go'
    argv = [*anyone.prefix, "sh", "-c", script, folder, *DRIVER, "mount", options]
    with subprocess.Popen(argv, env=anyone.env, bufsize=1, **PIPES) as shell:
        assert shell.stdout.readline() == "mounted\n"
        shell.stdin.write(f"\n{int(end)}\n")
        assert shell.stdout.readline() + shell.stdout.readline() == "a host file\nended\n"
        until(lambda: f"{anyone.home}/a" not in Path(f"/proc/{shell.pid}/mounts").read_text())


@as_root
def test_allow_other_needs_the_machines_consent(machine):
    machine.become_ordinary()
    machine.prefix[4] = f"mount --bind /dev/null /etc/fuse.conf; {machine.prefix[4]}"
    (machine.home / "view").mkdir()
    options = json.dumps({"folder": f"{machine.home}/view", "workspace": str(machine.work), "allow_other": True})
    argv = [*machine.prefix, *DRIVER, "mount", options]
    assert b"`user_allow_other`" in subprocess.run(argv, env=machine.env, capture_output=True, check=False).stderr


@pytest.mark.parametrize(("name", "cause"), [("none", "does not exist"), (".", "not empty"), ("work/a", "hold itself")])
def test_a_folder_that_cannot_take_a_mount(host, name, cause):
    with pytest.raises(SetupError, match=cause), Mount(str(host.top / name), str(host.work)):
        pass


@pytest.mark.skipif(landlockpy.abi_version() < 4, reason="needs Landlock's network rules")
def test_a_confined_server_writes_only_its_folders(host):
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"""mkdir a b; echo x > a/f; ln a/f b/g; mv a b; ln -s g b/l; mkfifo p; : > b/g; rm -r b; git init -q
            echo x > /dev/null; touch {host.elsewhere}/f && exit 1
            : < /dev/tcp/127.0.0.1/{server.getsockname()[1]} && exit 2; echo confined"""
        code = f"from gatewayd.sandbox.confine import *; confine(['.']); os.execlp('bash', 'bash', '-ec', {script!r})"
        assert subprocess.check_output([sys.executable, "-c", code], cwd=host.work) == b"confined\n"
