"""The running agent: sources and plug-ins around the engine."""
