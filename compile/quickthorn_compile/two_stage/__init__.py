"""Trains and evaluates the two stages: a model of flow records, and a model of packets."""
