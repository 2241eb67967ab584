"""Trying policies out, for their authors. These judge with the gateway's own code, and release no content."""
