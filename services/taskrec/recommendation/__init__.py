"""The recommendation service: a session and demands in; sites and links out."""
