"""Jobs: reading them, planning their stages, and running those."""
