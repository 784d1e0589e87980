"""Find, check, decode and split labelled images."""
