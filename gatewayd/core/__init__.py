"""The operations. Each takes a request message and returns a reply message; `gateway.py` runs them."""
