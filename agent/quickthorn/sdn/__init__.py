"""Two-stage detection in a software-defined network: the controller, and the edge agent's part."""
