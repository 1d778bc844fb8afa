"""Seeing, measuring and correcting wrong hits."""
