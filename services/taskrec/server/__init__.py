"""Puts the services together, and runs them as a server."""
