"""A workspace as a FUSE filesystem: one more front end on the same guards, findings and audit (promises 8 and 9)."""
