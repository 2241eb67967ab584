cases:
  - {path: restart.md, expect: allowed}
  - {path: /var/log/app/server.log, expect: allowed}
  - {path: /var/log/app/config.yaml, expect: outside_workspace}
  - {path: /var/log/nginx/error.log, expect: allowed}
  - {path: /var/log/nginx/access.log.1, expect: denied}
  - {path: /var/log/auth.log, expect: outside_workspace}
