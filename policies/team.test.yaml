cases:
  - {path: src/app.py, expect: allowed}
  - {path: ledger/2027.csv, expect: denied, rule: "deny:/ledger/"}
  - {path: backups/prod.dump, expect: denied, rule: "deny:*.{dump,sql.gz}"}
  - {path: .env.test, expect: allowed}
  - {path: /usr/share/doc/git/README, expect: outside_workspace}
