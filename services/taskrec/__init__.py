"""Learns tasks from browsing logs, and predicts what a visitor wants next."""
