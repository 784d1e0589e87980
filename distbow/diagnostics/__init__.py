"""Paper 1's analysis of descriptors and their nearest words, as statistics on arrays."""
