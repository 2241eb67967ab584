"""The Python API. It turns arguments into request messages and replies into results, and judges nothing."""
