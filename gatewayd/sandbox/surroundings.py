"""What a sandbox takes from the host besides its views: system folders, tools and environment variables.

All of it is listed here or in `tools.toml`, or named in the plan. Nothing passes because it was not thought of.
"""

import glob
import os
import stat
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from gatewayd.sandbox.plan import Plan

_SYSTEM = (
    "/usr", "/etc", "/opt", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32",
    "/nix/store", "/run/current-system", "/gnu/store", "/var/lib/ca-certificates", "/var/cache/fontconfig",
    "/sys/devices/system", "/sys/fs/cgroup", "/sys/kernel/mm",  # Runtimes size their thread pools and heaps by these.
)  # fmt: skip
_CONFIGURATION = ("/etc", "/usr/etc", "/usr/local/etc")
_TERMINAL_AND_LOCALE = (
    "TERM", "COLORTERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "NO_COLOR", "FORCE_COLOR", "COLUMNS", "LINES",
    "LANG", "LANGUAGE", "TZ",
    "LC_ALL", "LC_ADDRESS", "LC_COLLATE", "LC_CTYPE", "LC_IDENTIFICATION", "LC_MEASUREMENT", "LC_MESSAGES",
    "LC_MONETARY", "LC_NAME", "LC_NUMERIC", "LC_PAPER", "LC_TELEPHONE", "LC_TIME",
)  # fmt: skip
_TERMINAL_FILES = ("TERMINFO",)
_PROXIES = ("http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy")
_CERTIFICATE_FILES = (
    "SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "NODE_EXTRA_CA_CERTS",
    "NPM_CONFIG_CAFILE", "DENO_CERT", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE",
)  # fmt: skip


@dataclass
class Surroundings:
    shown: list[str] = field(default_factory=list)
    """Read-only, where they exist."""
    hidden: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)

    def pass_on(self, *names: str) -> None:
        self.env |= {name: os.environ[name] for name in names if name in os.environ}

    def pass_on_with_files(self, *names: str) -> None:
        self.pass_on(*names)
        self.shown += [path for name in names for path in os.environ.get(name, "").split(":") if os.path.isabs(path)]


def surroundings(plan: Plan, home: str) -> Surroundings:
    """`home` is where the private home folder is seen inside."""
    around = Surroundings([*_SYSTEM, *plan.tools], env={"HOME": home, "PWD": plan.cwd, "PATH": os.defpath})
    around.hidden += [path for folder in _CONFIGURATION for path in _privileged(folder)]
    around.pass_on("PATH", *_TERMINAL_AND_LOCALE)
    around.pass_on_with_files(*_TERMINAL_FILES)
    _add_home_tools(around)
    if plan.network:
        around.shown.append("/etc/resolv.conf")  # Often a link into /run.
        around.pass_on(*_PROXIES, *map(str.upper, _PROXIES))
        around.pass_on_with_files(*_CERTIFICATE_FILES)
    for entry in plan.env:
        name, given, value = entry.partition("=")
        if given:
            around.env[name] = value
        else:
            around.pass_on(name)
    return around


def _add_home_tools(around: Surroundings) -> None:
    with open(os.path.join(os.path.dirname(__file__), "tools.toml"), "rb") as file:
        tools = tomllib.load(file)
    for tool in tools.values():
        folder = os.environ.get(tool.get("moved_by", ""), "")
        if not os.path.isabs(folder):
            folder = os.path.expanduser(tool["folder"])
        elif tool.get("passed"):
            around.pass_on(tool["moved_by"])
        if os.path.exists(folder):
            around.shown += [os.path.join(folder, part) for part in tool.get("show", ["."])]
            for pattern in tool.get("hide", []):
                around.hidden += glob.glob(os.path.join(glob.escape(folder), pattern))


def _privileged(folder: str) -> Iterator[str]:
    """What this user can read beneath `folder` although not everyone can: for root, /etc/shadow and its kin."""
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return
    for entry in entries:
        with suppress(FileNotFoundError):
            mode = entry.stat(follow_symlinks=False).st_mode
            if not mode & stat.S_IROTH and os.access(entry, os.R_OK):
                yield entry.path
            elif stat.S_ISDIR(mode):
                yield from _privileged(entry.path)
