class ModelError(Exception):
    """A model cannot be found or used. The message says why."""
