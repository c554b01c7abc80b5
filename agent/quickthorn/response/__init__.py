"""Acting on an incident: whom it is safe to block, and blocking them with nftables."""
