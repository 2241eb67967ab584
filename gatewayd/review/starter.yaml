# A gatewayd policy. Keep it outside the workspace, where the agent cannot rewrite it.
# `gatewayd policy check` finds mistakes in it; `gatewayd policy exposure` shows what it lets through.
version: 1
workspace: WORKSPACE
# extends: baseline.yaml  # Your organisation's rules, which this file can tighten but not loosen.

# Gitignore patterns. Any match denies. Env files, private keys and credential folders are always denied.
deny:
  - "*.{sqlite,sqlite3,db}"
  # - path: data/
  #   except: [data/README.md]
  #   reason: customer records

secrets:
  content: mask  # What to do with credentials inside readable files: mask, deny or allow.
  # except: [.env.test]
  # patterns: [{name: acme-token, regex: "acme_[0-9a-f]{32}"}]
  # values_from: [config/*.secret]  # Denied, and their secrets are masked wherever they recur.
  # allow_in: [tests/fixtures/]

# Folders, files and globs outside the workspace that may be read.
host_reads:
  # - /usr/include

# A file with several hard links is refused. pnpm and uv install packages that way.
allow_hard_links: [node_modules/, .venv/]

limits:
  max_output_bytes: 200KiB
  # max_file_bytes_for: {"*.csv": 64KiB}
  # requests_per_second: 500

# For `gatewayd run`.
sandbox:
  # network: true
  # env: [ANTHROPIC_API_KEY]
  # tools: [~/sdk/go]     # Mounted read-only as they are: not masked, not recorded.
  # protect: [Makefile]   # The sandbox's changes to these stay private.
