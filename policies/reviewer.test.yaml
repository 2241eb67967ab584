cases:
  - {caller: reviewer, path: src/app.py, expect: allowed, max_file_bytes: 2MiB}
  - {caller: reviewer, path: /workspace/README.md, expect: allowed}
  - {caller: reviewer, path: deploy/production.yaml, expect: denied, rule: "deny:*"}
  - {caller: reviewer, path: .git/config, expect: denied}
  - {caller: reviewer, path: tests/server.key, expect: denied}
  - {caller: someone-else, path: src/app.py, expect: unauthenticated}
