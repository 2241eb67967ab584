"""`gatewayd run` and `gatewayd mount`, from the first check to the summary. The comments number the steps."""

import gc
import hashlib
import os
import resource
import shlex
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from gatewayd import limits, places
from gatewayd.audit.durable import make_folder
from gatewayd.audit.state_key import state_key
from gatewayd.errors import Refused, SetupError, UsageError
from gatewayd.fs.links import links_at
from gatewayd.fs.paths import beneath, collapse, join
from gatewayd.history import History, HistoryError, Repository, share_identity
from gatewayd.instance import Instance, user_name
from gatewayd.model.events import Run
from gatewayd.model.requests import Origin
from gatewayd.policy.load import files_of, refuse_looser_flags
from gatewayd.sandbox import own_code, plan, summary
from gatewayd.sandbox.confine import confine
from gatewayd.sandbox.layout import outermost
from gatewayd.sandbox.mount import Mount
from gatewayd.sandbox.process import NotStarted, Sandbox
from gatewayd.sandbox.rules import HistoryRules
from gatewayd.view import view
from gatewayd.view.names import Names
from gatewayd.view.originals import Originals

Progress = Callable[[], AbstractContextManager[Callable[[int, int], None]]]


@dataclass(frozen=True)
class Options:
    policy: str | None
    workspace: str | None
    caller: str
    session: str
    state_dir: Path | None
    read_only: bool
    quiet: bool
    progress: Progress


def run(options: Options, command: Sequence[str], *, network: bool, env: Sequence[str], tools: Sequence[str]) -> int:
    """Returns the command's exit status. Raises `SetupError`."""
    with ExitStack() as cleanup:
        gateway = _Gateway(options, cleanup)
        policy, roots = gateway.policy, gateway.policy.roots
        refuse_looser_flags(policy, network=network, env=[entry.partition("=")[0] for entry in env], tools=tools)
        session = _Session(gateway, options, cleanup)
        share_identity(gateway.folder / "home", session.rules)
        wanted = policy.spec.sandbox
        inside = collapse(policy.spec.workspace_as or roots.workspace)
        host_roots = outermost(sorted({each.root for each in roots.host_reads if os.path.exists(each.root)}))
        hosts = {f"host{number}": root for number, root in enumerate(host_roots)}
        laid_out = plan.Plan(
            command=command,
            cwd=join(inside, beneath(roots.workspace, _working_directory()) or ""),
            workspace=roots.workspace,
            home=str(gateway.folder / "home"),
            views=[
                *(plan.View(name, root, read_only=True) for name, root in hosts.items()),
                plan.View(view.WORKSPACE, inside, options.read_only),
            ],
            # Git's own files are the sandbox's, so they need not pass through the view.
            binds=[plan.Bind(str(session.git), f"{inside}/.git")] if session.git else [],
            hidden=session.hidden,
            tools=[*wanted.tools, *(os.path.abspath(os.path.expanduser(tool)) for tool in tools)],
            env=[f"PATH={gateway.users_path}" if each == "PATH" else each for each in ("PATH", *wanted.env, *env)],
            network=network or wanted.network,
        )
        sandbox = cleanup.enter_context(Sandbox(laid_out))
        session.load_scanner()  # While the sandbox is being built.
        with session.serving(sandbox.fuse, command, laid_out.network, sandbox.owner, hosts):
            try:
                session.status = sandbox.run()
            except NotStarted as error:
                summary.tell([str(error)])
                session.status = error.status
                session.quiet = True
        return session.status


def mount(options: Options, folder: str, *, allow_other: bool) -> None:
    """Returns after SIGINT, SIGTERM or SIGHUP, or once the folder has been unmounted."""
    endings = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
    with ExitStack() as cleanup:
        gateway = _Gateway(options, cleanup)
        session, workspace = _Session(gateway, options, cleanup), gateway.policy.roots.workspace
        with Mount(folder, workspace, allow_other=allow_other, read_only=options.read_only) as mounted:
            session.load_scanner()
            signal.pthread_sigmask(signal.SIG_BLOCK, endings)
            with session.serving(mounted.fuse, ["mount", mounted.folder], None, None, None) as served:
                summary.tell([f"serving {workspace} at {mounted.folder}; stop with Ctrl-C"] * (not options.quiet))
                while not (served.ended.wait(0.1) or endings & signal.sigpending()):
                    pass
                session.status = 0


class _Gateway:
    """1. The gateway, and the folder that is kept for this workspace and caller."""

    def __init__(self, options: Options, cleanup: ExitStack) -> None:
        if options.policy and os.path.isdir(options.policy):
            raise UsageError(f"{options.policy} is a folder; give one policy file")
        for flag, text in (("--caller", options.caller), ("--session", options.session)):
            if not 0 < len(text) <= limits.ID_CHARS or not text.isprintable():
                raise UsageError(f"{flag} must be 1 to {limits.ID_CHARS} printable characters")
        if not options.policy:
            plan.check_workspace(os.path.abspath(options.workspace or "."))
        self.instance = instance = Instance(options.policy, options.workspace, options.state_dir)
        cleanup.callback(instance.close)
        self.policy = instance.source.callers.policies[0]
        plan.check_workspace(workspace := self.policy.roots.workspace)
        self.users_path = os.environ.get("PATH", os.defpath)
        loaded = own_code.loaded_from(workspace)
        self.own_code = [*loaded, *own_code.distrust_path(workspace)]
        if loaded and not options.quiet:
            summary.tell([f"gatewayd runs from {', '.join(outermost(loaded))}, so changes there stay private"])
        name = hashlib.sha256(os.fsencode(f"{workspace}\0{options.caller}")).hexdigest()[:16]
        self.folder = Path(os.path.realpath(instance.state_dir), "sandboxes", name)
        for each in ("own", "tmp"):
            make_folder(self.folder / each)


class _Session:
    """2. What a killed run has left: its commits come home, and its losses are told. Then this run's history."""

    def __init__(self, gateway: _Gateway, options: Options, cleanup: ExitStack) -> None:
        self._options, self._instance, self._folder = options, gateway.instance, gateway.folder
        self.status, self.quiet = 1, options.quiet
        policy, notes = gateway.policy, []
        workspace = policy.roots.workspace
        try:
            repository = Repository.find(Path(workspace))
        except HistoryError as error:
            repository = None
            notes.append(f"no git history: {error}")
        self._git_dirs = [str(each) for each in repository.git_dirs] if repository else []
        self.hidden = [
            str(self._instance.state_dir),
            str(places.rule_cache()),
            *files_of(policy.layers),
            *self._git_dirs,
        ]
        origin = Origin(options.session, user=user_name(), via="view")
        self._asker = asker = view.asker_for(self._instance, options.caller, origin)
        names = Names(asker, self.hidden)
        by_git = [join(workspace, path) for path in repository.obeyed] if repository else []
        names.obey([*by_git, *gateway.own_code])
        for folder in (*by_git, *(join(each, "hooks") for each in self._git_dirs)):
            for link in links_at(folder):
                names.obey_target(link)
        key = state_key(self._instance.state_dir, "stand-ins")
        self._originals = Originals(self._folder / "originals", self._instance.shared.root(workspace), key)
        cleanup.callback(self._originals.close)
        self.rules = rules = HistoryRules(names, key, self._originals, self._folder / "own")
        self._drop_outdated_bytecode()
        git, depth = self._folder / "git", policy.spec.sandbox.history
        history = History(repository, git, self._folder / "history", rules, depth=depth, read_only=options.read_only)
        self._history = cleanup.enter_context(history)
        gc.freeze()
        gc.enable()  # A first start may copy much history.
        with options.progress() as advance:
            given = history.prepare(advance)
        self._tips = sorted(set(given.tips.values()))
        self.git = git if given.usable and git.is_dir() else None
        notes += [f"no git history: {given.why_not}"] if given.why_not else []
        summary.tell([*notes, *(given.earlier.attention if self.quiet else given.earlier.lines)])
        self._tell_losses()

    @contextmanager
    def serving(
        self,
        fuse: int,
        command: Sequence[str],
        network: bool | None,
        owner: tuple[int, int] | None,
        hosts: dict[str, str] | None,
    ) -> Iterator[view.View]:
        instance, options, asker = self._instance, self._options, self._asker
        # 3. The run is on record before anything can be read (promise 3).
        instance.record_start()
        who = options.caller, "embedded", asker.policy.cited, asker.logged(options.session), asker.origin.user
        started = Run("run", "granted", *who, workspace=asker.policy.roots.workspace, network=network)
        try:
            given = {"read_only": options.read_only or None, "history": self._tips or None}
            instance.audit.append([replace(started, command=self._logged(command), **given)])
        except Refused as refusal:
            raise SetupError(f"{refusal.message} Free some space in {instance.state_dir}.") from None
        # 4. From here on, this process can write only to the workspace, its repository and the state.
        os.environ["TMPDIR"] = tempfile.tempdir = str(self._folder / "tmp")
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        changeable = [] if options.read_only else [asker.policy.roots.workspace, *self._git_dirs]
        confine([instance.state_dir, *changeable])
        settings = view.Settings(
            folder=self._folder,
            git=self.git,
            originals=self._originals,
            read_only=options.read_only,
            owner=owner,
            host_roots=hosts,
            hidden=self.hidden,
            held_in_history=self._history.held_in_history,
            on_own_name=self._history.ignore,
        )
        served = view.View(instance, asker, settings, fuse)
        instance.watch()
        served.start()
        gc.freeze()
        try:
            yield served
        finally:
            # 5. Commits come home, and the user hears what happened.
            tally = served.stop()
            home = self._history.bring_home()
            instance.note([replace(started, operation="exit", status=self.status)])
            if not self.quiet:
                summary.tell([*summary.activity(tally, asker.policy.roots), *home.arrived])
            summary.tell(home.attention)
            self._tell_losses()
            if not self.quiet:
                summary.tell([summary.where_to_look(options.session, instance.state_dir)])

    def _drop_outdated_bytecode(self) -> None:
        """It has the values, or the stand-ins, that its sources showed. Their sizes and times do not tell."""
        mark = self._folder / "masking"
        if not mark.exists() or mark.read_text() != self.rules.fingerprint:
            for folder, folders, _ in os.walk(self._folder / "own"):
                if "__pycache__" in folders:
                    shutil.rmtree(join(folder, "__pycache__"), ignore_errors=True)
            mark.write_text(self.rules.fingerprint)

    def load_scanner(self) -> None:
        notice = threading.Timer(1.5, summary.tell, [["compiling the rules that find credentials; this is done once"]])
        if not self.quiet:
            notice.start()
        try:
            self._instance.scanner.load()
        finally:
            notice.cancel()

    def _tell_losses(self) -> None:
        if summary.tell(summary.losses(self._originals.settle())):
            self._originals.reported()

    def _logged(self, command: Sequence[str]) -> list[str]:
        """Each word alone, and then all together, since a flag may be what gives the next word away."""
        line = self._asker.logged(shlex.join(self._asker.logged(word) or "" for word in command)) or ""
        with suppress(ValueError):  # It was cut short.
            return shlex.split(line)
        return [line]


def _working_directory() -> str:
    with suppress(FileNotFoundError):
        return os.getcwd()
    return "/"
