"""Starting or joining Ray, and running Dask graphs on it."""
