"""How each agent is pointed at the scripted model, and what its tools are called."""

import json
import re
import shlex
import shutil

from support import REPO


def from_manual(page, introduction):
    """The first code block after these words, so that what is run is what the manual says."""
    text = (REPO / "docs" / page).read_text()
    return re.search(r"```\w*\n(.*?)```", text[text.index(introduction) :], re.S)[1]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


class Agent:
    def __init__(self, home, work, model_url):
        self.home, self.work = home, work
        self.environment = {}
        self.point_at(model_url)

    def sandboxed(self):
        """The manual's flags for `gatewayd run`, and the command that follows them."""
        words = shlex.split(from_manual("agents.md", f"## {self.title}"), comments=True)
        return words[2 : words.index("--")], words[words.index("--") + 1 :]


class Gemini(Agent):
    title, program, mcp_prefix = "Gemini CLI", "gemini", "mcp_files_"
    arguments = ("--model", "gemini-2.5-flash", "--yolo", "--prompt", "go")

    def point_at(self, url):
        settings = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        write(self.home / ".gemini/settings.json", json.dumps(settings))
        self.environment = {
            "GEMINI_API_KEY": "made-up",
            "GOOGLE_GEMINI_BASE_URL": url,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }

    def use_mcp(self):
        write(self.work / ".gemini/settings.json", from_manual("runtimes.md", "MCP for Gemini CLI"))

    def use_hook(self):
        write(self.work / ".gemini/settings.json", from_manual("runtimes.md", "The hook for Gemini CLI"))

    def shell(self, command):
        return "run_shell_command", {"command": command}

    def read(self, path):
        return "read_file", {"file_path": path}

    def grep(self, pattern):
        return "grep_search", {"pattern": pattern}

    def edit(self, path, old, new):
        return "replace", {"file_path": path, "old_string": old, "new_string": new, "instruction": "Mend it."}


class Codex(Agent):
    title, program, mcp_prefix = "Codex", "codex", "mcp__files."
    arguments = ("exec", "--model", "scripted", "go")

    def point_at(self, url):
        provider = f'name = "scripted"\nbase_url = "{url}/v1"\nenv_key = "CODEX_API_KEY"\nwire_api = "responses"\n'
        write(self.home / ".codex/config.toml", f'model_provider = "scripted"\n[model_providers.scripted]\n{provider}')
        self.environment = {"CODEX_API_KEY": "made-up"}

    def use_mcp(self, change=lambda text: text):
        with (self.home / ".codex/config.toml").open("a") as config:
            config.write(change(from_manual("runtimes.md", "MCP for Codex")))

    def shell(self, command):
        return "exec_command", {"cmd": command, "login": False, "yield_time_ms": 30_000}

    def read(self, path):
        return self.shell(f"cat {path}")

    def grep(self, pattern):
        return self.shell(f"grep -r {pattern} .")

    def edit(self, path, old, new):
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch"
        return self.shell(f"apply_patch <<'END'\n{patch}\nEND")


class Opencode(Agent):
    title, program, mcp_prefix = "opencode", "opencode", "files_"
    arguments = ("run", "--model", "scripted/scripted", "go")

    def point_at(self, url):
        options = {"baseURL": f"{url}/v1", "apiKey": "made-up"}
        model = {"modalities": {"input": ["text", "image"], "output": ["text"]}}
        provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"scripted": model}}
        write(self.home / ".config/opencode/opencode.json", json.dumps({"provider": {"scripted": provider}}))
        # With a plug-in it runs npm first, which would keep trying to reach a registry.
        self.environment = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "npm_config_offline": "true"}

    def use_mcp(self):
        write(self.work / "opencode.json", from_manual("runtimes.md", "MCP for opencode"))

    def use_hook(self):
        (self.work / ".opencode/plugins").mkdir(parents=True)
        shutil.copy(REPO / "examples/opencode-hook.js", self.work / ".opencode/plugins/gatewayd.js")

    def shell(self, command):
        return "bash", {"command": command, "description": "A step."}

    def read(self, path):
        return "read", {"filePath": path}

    def grep(self, pattern):
        return "grep", {"pattern": pattern}

    def edit(self, path, old, new):
        return "edit", {"filePath": path, "oldString": old, "newString": new}
