"""IPFIX and NetFlow: from datagrams to flow records, and from records to what the meter reads."""
