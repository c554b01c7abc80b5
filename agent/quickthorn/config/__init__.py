"""The gateway's settings: `schema` says what they are, and `reader` reads them from YAML."""
