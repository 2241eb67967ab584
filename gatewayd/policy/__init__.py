"""Policies: loading them, and what they say about a path."""
