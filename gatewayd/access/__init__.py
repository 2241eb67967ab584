"""The only way from a path to a file's content: one `authorize`, one open, one retry and one walk."""
