"""Many gateways on one broker: signed model updates, and the view of them all."""
