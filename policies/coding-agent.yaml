# An agent that works on one repository. Copy this file outside that repository and set `workspace`.
# Env files, private keys and credential folders are denied without being named here.
version: 1
workspace: ~/project

deny:
  - "*.{sqlite,sqlite3,db}"
  - path: /data/
    except: [/data/README.md]
    reason: customer records

secrets:
  except: [.env.test]  # It holds made-up values, and the tests are hard to follow without it.
  values_from: [config/*.secret]  # Denied, and their secrets are masked wherever they recur.

host_reads:
  - /usr/include

# pnpm and uv install packages as hard links.
allow_hard_links: [node_modules/, .venv/]

limits:
  max_file_bytes_for:
    "*.{csv,tsv}": 64KiB  # Enough to see the columns.

# For `gatewayd run --policy coding-agent.yaml -- claude`.
sandbox:
  network: true
  env: [ANTHROPIC_API_KEY]
  protect: [.github/workflows/]  # They run elsewhere, with the repository's secrets.
