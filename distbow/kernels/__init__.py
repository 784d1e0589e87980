"""Vector instructions for Numba, and the searches that several methods build on them."""
