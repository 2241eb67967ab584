"""Requests, results and audit events, each described once. They are frozen values, and know no transport."""
