"""In the source and not in metadata, as a cluster may run a copy that was never installed."""

VERSION = "0.1.0"
