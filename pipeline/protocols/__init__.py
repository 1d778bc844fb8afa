"""One small adapter for each API."""
