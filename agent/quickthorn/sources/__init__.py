"""Where packets, flow records and requests come from."""
