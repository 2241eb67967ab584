# What editors, agents and git obey without being asked. A sandbox reads these as usual, but its changes to them stay
# private. They count at any depth outside dependency folders, and in any letter case.
# A policy adds to them with `sandbox.protect`, and lifts them with `sandbox.unprotect`.
names:
  - .vscode/
  - .idea/
  - .husky/
  - .pre-commit-config.yaml
  - .mcp.json
  - .claude/
  - .cursor/
  - .gemini/
  - .codex/
  - "**/?*.git/{hooks/,config}"
