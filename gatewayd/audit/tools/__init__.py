"""What operators and analysts do with logs. No request depends on any of it."""
