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
from gatewayd.fs.paths import beneath, collapse, join
from gatewayd.history import History, HistoryError, Repository, share_identity
from gatewayd.instance import Instance, user_name
from gatewayd.model.events import Run
from gatewayd.model.requests import Origin
from gatewayd.policy.load import files_of, refuse_looser_flags
from gatewayd.sandbox import own_code, plan, summary
from gatewayd.sandbox.confine import confine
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
        session = _Session(options, cleanup)
        policy, roots = session.policy, session.policy.roots
        refuse_looser_flags(policy, network=network, env=[entry.partition("=")[0] for entry in env], tools=tools)
        session.prepare_history()
        share_identity(session.folder / "home", session.rules)
        wanted = policy.spec.sandbox
        inside = collapse(policy.spec.workspace_as or roots.workspace)
        hosts = {f"host{number}": root for number, root in enumerate(_outermost([h.root for h in roots.host_reads]))}
        laid_out = plan.Plan(
            command=command,
            cwd=join(inside, beneath(roots.workspace, _working_directory()) or ""),
            workspace=roots.workspace,
            home=str(session.folder / "home"),
            views=[
                *(plan.View(name, root, read_only=True) for name, root in hosts.items()),
                plan.View(view.WORKSPACE, inside, options.read_only),
            ],
            # Git's own files are the sandbox's, so they need not pass through the view.
            binds=[plan.Bind(str(session.git), f"{inside}/.git")] if session.git else [],
            hidden=session.hidden,
            tools=[*wanted.tools, *(os.path.abspath(os.path.expanduser(tool)) for tool in tools)],
            env=[f"PATH={session.path}" if each == "PATH" else each for each in ("PATH", *wanted.env, *env)],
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
        session = _Session(options, cleanup)
        session.prepare_history()
        workspace = session.policy.roots.workspace
        with Mount(folder, workspace, allow_other=allow_other, read_only=options.read_only) as mounted:
            session.load_scanner()
            signal.pthread_sigmask(signal.SIG_BLOCK, endings)
            with session.serving(mounted.fuse, ["mount", mounted.folder], None, None, None) as served:
                summary.tell([f"serving {workspace} at {mounted.folder}; stop with Ctrl-C"] * (not options.quiet))
                while not (served.ended.wait(0.1) or endings & signal.sigpending()):
                    pass
                session.status = 0


class _Session:
    def __init__(self, options: Options, cleanup: ExitStack) -> None:
        # 1. The gateway, and the folder that is kept for this workspace and caller.
        if options.policy and os.path.isdir(options.policy):
            raise UsageError(f"{options.policy} is a folder; give one policy file")
        for flag, text in (("--caller", options.caller), ("--session", options.session)):
            if not 0 < len(text) <= limits.ID_CHARS or not text.isprintable():
                raise UsageError(f"{flag} must be 1 to {limits.ID_CHARS} printable characters")
        if not options.policy:
            plan.check_workspace(os.path.abspath(options.workspace or "."))
        self._options, self._cleanup = options, cleanup
        self.instance = instance = Instance(options.policy, options.workspace, options.state_dir)
        cleanup.callback(instance.close)
        self.policy = instance.source.callers.policies[0]
        plan.check_workspace(workspace := self.policy.roots.workspace)
        self.path = os.environ.get("PATH", os.defpath)
        """The user's, for the command."""
        loaded = own_code.loaded_from(workspace)
        self._own_code = [*loaded, *own_code.distrust_path(workspace)]
        if loaded and not options.quiet:
            summary.tell([f"gatewayd runs from {', '.join(_outermost(loaded))}, so changes there stay private"])
        name = hashlib.sha256(os.fsencode(f"{workspace}\0{options.caller}")).hexdigest()[:16]
        self.folder = Path(os.path.realpath(instance.state_dir), "sandboxes", name)
        self._own = self.folder / "own"
        for each in (self._own, self.folder / "tmp"):
            make_folder(each)
        self._origin = Origin(options.session, user=user_name(), via="view")
        self.status = 1
        self.quiet = options.quiet
        self.git: Path | None = None
        self.hidden = [str(instance.state_dir), str(places.rule_cache()), *files_of(self.policy.layers)]

    def prepare_history(self) -> None:
        # 2. What a killed run has left: its commits come home, and its losses are told. Then this run's history.
        workspace, notes = self.policy.roots.workspace, []
        try:
            repository = Repository.find(Path(workspace))
        except HistoryError as error:
            repository = None
            notes.append(f"no git history: {error}")
        self._git_dirs = [str(each) for each in repository.git_dirs] if repository else []
        self.hidden += self._git_dirs
        self._asker = asker = view.asker_for(self.instance, self._options.caller, self._origin)
        asker.obeyed = [join(workspace, path) for path in repository.obeyed] if repository else []
        names = Names(asker, self.hidden)
        names.obey_hooks(self._git_dirs)
        asker.obeyed = [*asker.obeyed, *self._own_code]
        key = state_key(self.instance.state_dir, "stand-ins")
        self._originals = Originals(self.folder / "originals", self.instance.shared.root(workspace), key)
        self._cleanup.callback(self._originals.close)
        self.rules = HistoryRules(names, key, self._originals, self._own)
        self._drop_outdated_bytecode()
        git, depth = self.folder / "git", self.policy.spec.sandbox.history
        self._history = self._cleanup.enter_context(
            History(
                repository, git, self.folder / "history", self.rules, depth=depth, read_only=self._options.read_only
            )
        )
        gc.freeze()
        gc.enable()  # A first start may copy much history.
        with self._options.progress() as advance:
            given = self._history.prepare(advance)
        self._tips = sorted(set(given.tips.values()))
        if given.usable and git.is_dir():
            self.git = git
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
        instance, options, asker = self.instance, self._options, self._asker
        # 3. The run is on record before anything can be read (promise 3).
        instance.record_start()
        who = options.caller, "embedded", self.policy.cited, asker.logged(options.session), self._origin.user
        started = Run("run", "granted", *who, workspace=self.policy.roots.workspace, network=network)
        try:
            given = {"read_only": options.read_only or None, "history": self._tips or None}
            instance.audit.append([replace(started, command=self._logged(command), **given)])
        except Refused as refusal:
            raise SetupError(f"{refusal.message} Free some space in {instance.state_dir}.") from None
        # 4. From here on, this process can write only to the workspace, its repository and the state.
        os.environ["TMPDIR"] = tempfile.tempdir = str(self.folder / "tmp")
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        changeable = [] if options.read_only else [self.policy.roots.workspace, *self._git_dirs]
        confine([instance.state_dir, *changeable])
        settings = view.Settings(
            self.folder, self._own, self.git, self._originals, options.read_only, owner, hosts, self.hidden,
            self._history.held_in_history, self._history.ignore,
        )  # fmt: skip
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
                summary.tell([*summary.activity(tally, self.policy.roots), *home.arrived])
            summary.tell(home.attention)
            self._tell_losses()
            if not self.quiet:
                summary.tell([summary.where_to_look(options.session, instance.state_dir)])

    def _drop_outdated_bytecode(self) -> None:
        """It has the values, or the stand-ins, that its sources showed. Their sizes and times do not tell."""
        mark = self.folder / "masking"
        if not mark.exists() or mark.read_text() != self.rules.fingerprint:
            for folder, folders, _ in os.walk(self._own):
                if "__pycache__" in folders:
                    shutil.rmtree(join(folder, "__pycache__"), ignore_errors=True)
            mark.write_text(self.rules.fingerprint)

    def load_scanner(self) -> None:
        notice = threading.Timer(1.5, summary.tell, [["compiling the rules that find credentials; this is done once"]])
        if not self.quiet:
            notice.start()
        try:
            self.instance.scanner.load()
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


def _outermost(paths: Sequence[str]) -> list[str]:
    there = sorted({path for path in paths if os.path.exists(path)})
    return [path for path in there if not any(beneath(other, path) for other in there)]
