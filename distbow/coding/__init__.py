"""Codes from descriptors and a codebook."""
