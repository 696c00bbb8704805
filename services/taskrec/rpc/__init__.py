"""Calls between processes: one way to serve a method, and one way to call it."""
