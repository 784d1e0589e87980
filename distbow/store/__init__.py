"""The workspace: results, and a cache of Zarr arrays addressed by content."""
