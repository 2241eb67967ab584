"""The signed log: writing it, and what a security team does with it. docs/audit-format.md has the format."""
