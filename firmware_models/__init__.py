"""The bundles that ship with the agent, each beside its model card."""
