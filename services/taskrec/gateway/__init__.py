"""The gateway: composes the other services into whole answers."""
