"""The store: one implementation for SQLite, PostgreSQL and MySQL."""
