# Ships every line of the audit log, unparsed, so that the copy can still be verified. For the Collector's contrib
# build, 0.149 or newer, run as a member of the daemon's --audit-group.
#
# Delivery is at least once, and a line may be shipped before it is signed. After a crash such a line is set aside and
# its `seq` is used again, so `log` and `seq` are no key here: a line is identified by `log`, `seq` and `time` together.
# Of lines that share `log` and `seq`, only the last to arrive can be in the log, and it is once a later head covers it.
#
# To verify the copy, also keep audit/policies, audit/keys and each pruned.note.
extensions:
  file_storage:
    directory: /var/lib/otelcol/gatewayd
    create_directory: true
    fsync: true

receivers:
  file_log:
    include: [/var/lib/gatewayd/audit/*/*.jsonl]
    start_at: beginning  # The default skips what is already there.
    storage: file_storage  # The default forgets its offsets at a restart.
    include_file_path: true
    force_flush_period: 0s  # Never ship half a line.
    retry_on_failure:
      enabled: true
      max_elapsed_time: 0s

exporters:
  otlp_http:
    endpoint: ${env:AUDIT_OTLP_ENDPOINT}
    retry_on_failure:
      max_elapsed_time: 0s  # The default gives up after five minutes.
    sending_queue:
      storage: file_storage
      num_consumers: 1  # Keeps the lines in order.

service:
  extensions: [file_storage]
  pipelines:
    logs:
      receivers: [file_log]
      exporters: [otlp_http]
