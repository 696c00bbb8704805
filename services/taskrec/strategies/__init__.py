"""How each strategy answers. Serving and evaluation share this, so what is measured is what is served."""
