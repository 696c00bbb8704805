"""Measures the strategies on a log of the user's own, and repeats the two papers' experiments."""
