"""A model version: its files, its form in memory, and a session in its terms."""
