"""Each operation turns a typed request into the events to record and, once they are recorded, a typed result."""
