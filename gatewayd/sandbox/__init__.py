"""`gatewayd run` and `gatewayd mount`: where the view is mounted, and what surrounds a command that uses it."""
