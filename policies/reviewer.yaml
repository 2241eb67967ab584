# A reviewer of untrusted changes: source, tests and docs, and nothing else.
version: 1
workspace: /srv/review/checkout
workspace_as: /workspace

deny:
  # Deny everything, then spare what is wanted. The built-in secret paths still apply inside these.
  - path: "*"
    except: [/src/, /tests/, /docs/, /README.md, /pyproject.toml]
    reason: not part of a review

secrets:
  content: deny  # A file that holds a credential is refused, not masked.

limits:
  max_output_bytes: 64KiB
  max_file_bytes: 2MiB
  requests_per_second: 50
  bytes_per_minute: 10MiB

callers:
  # Mount this socket's folder into the reviewer's sandbox, and into no other.
  - {name: reviewer, socket: /run/gatewayd/reviewer/gateway.sock}
