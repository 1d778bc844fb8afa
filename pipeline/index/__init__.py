"""Search indexes: hints that are rebuilt from the store."""
