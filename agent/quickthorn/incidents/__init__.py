"""From flagged rows to incidents, and from incidents to alerts."""
