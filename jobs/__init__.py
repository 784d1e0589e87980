"""The job files that ship with distbow."""
