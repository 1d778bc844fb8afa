"""Thin Ray Serve wrappers, the HTTP routes and the Ray Data warm-up job."""
