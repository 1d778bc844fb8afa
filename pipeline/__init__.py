"""The cache's logic, with no Ray and no web framework."""
