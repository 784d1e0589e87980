"""Tables, figures and comparisons made from a workspace's records."""
