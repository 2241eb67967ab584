# Ships every line of the audit log, unparsed, so that the copy can still be verified. For the Collector's contrib
# build, run as the daemon's user, since the state is private. Delivery is at least once: `log` and `seq` identify
# a record.
extensions:
  file_storage:
    directory: /var/lib/otelcol/gatewayd
    create_directory: true
    fsync: true

receivers:
  filelog:
    include: [/var/lib/gatewayd/audit/*/*.jsonl]
    start_at: beginning  # The default skips what is already there.
    storage: file_storage  # The default forgets its offsets at a restart.
    include_file_path: true
    force_flush_period: 0s  # Never ship half a line.
    retry_on_failure:
      enabled: true
      max_elapsed_time: 0s

exporters:
  otlphttp:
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
      receivers: [filelog]
      exporters: [otlphttp]
