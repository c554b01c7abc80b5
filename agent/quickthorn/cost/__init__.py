"""What the agent costs the gateway."""
