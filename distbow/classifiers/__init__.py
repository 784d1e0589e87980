"""Class scores from image vectors or descriptors."""
