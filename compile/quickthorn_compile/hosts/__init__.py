"""Trains `host` models from labelled captures, through the agent's own meter."""
