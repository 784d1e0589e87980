"""Codebooks from descriptors."""
