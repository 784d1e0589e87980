"""Descriptors from images."""
