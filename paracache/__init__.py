"""Paracache: a semantic cache for LLM APIs."""
