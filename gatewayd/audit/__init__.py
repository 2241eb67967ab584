"""The signed log: its format (docs/audit-format.md) and its writer. Nothing here depends on `tools`, which read it."""
