"""The built-in miners, registered through the same entry points as a stranger's."""
