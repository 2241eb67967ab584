"""From a file's bytes to the text of a reply. This package gets bytes, never paths."""
