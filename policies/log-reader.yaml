# An on-call assistant: runbooks as its workspace, and some of the host's logs.
version: 1
workspace: /srv/runbooks

host_reads:
  - /var/log/nginx
  - /var/log/app/*.log

deny:
  - path: /var/log/nginx/access.log*
    reason: visitors' addresses

limits:
  max_output_bytes: 100KiB
  max_file_bytes: 16GiB  # A capped file is its first bytes, so this must exceed the largest log for `tail` to be useful.
  bytes_per_minute: 50MiB

callers:
  - {name: on-call, socket: /run/gatewayd/on-call/gateway.sock}
