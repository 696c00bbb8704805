"""The prediction service: a session in; next demands and the current context out."""
