"""A client for Paracache. The LangChain cache is in `paracache_client.langchain`."""

from paracache_client.client import Client, Hit, ParacacheError, Scope, UnavailableError

__all__ = ["Client", "Hit", "ParacacheError", "Scope", "UnavailableError"]
