# What holds for every team. Name it with `extends`, or copy it to /etc/gatewayd/baseline/ to have it lie under every
# policy on a machine. A policy over it can tighten all of this, and loosen none.
version: 1

deny:
  - path: "*.{dump,sql.gz}"
    reason: database exports

secrets:
  content: mask
  except: [.env.test]
  patterns:
    - {name: acme-token, regex: "acme_[0-9a-f]{32}"}

host_reads: [/usr/include, /usr/share/doc]

sandbox:
  env: [ANTHROPIC_API_KEY, OPENAI_API_KEY]
  protect: [.github/workflows/]
