"""Where data rests: SQL for what changes, and a file system for what does not."""
