"""The only code that touches a workspace. It knows nothing of policy."""
