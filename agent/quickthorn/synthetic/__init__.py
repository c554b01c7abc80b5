"""Synthetic traffic, as arrays and capture files. Payloads are zeros, and nothing here can send a packet."""

from quickthorn.synthetic.home import home_network
from quickthorn.synthetic.pcap import write_capture
from quickthorn.synthetic.workloads import flood, mixed

__all__ = ["flood", "home_network", "mixed", "write_capture"]
