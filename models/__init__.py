"""Embedders, the ALBERT verifier and its training, and the embedded LLM."""
