"""Compiling, caching and rebuilding functions, and noticing edits to them."""
