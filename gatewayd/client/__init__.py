"""The Python API. It turns arguments into requests, and judges nothing."""
