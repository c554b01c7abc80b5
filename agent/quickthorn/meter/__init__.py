"""The packet path: decoding, the flow table and host windows. It does no I/O and reads no clock."""
