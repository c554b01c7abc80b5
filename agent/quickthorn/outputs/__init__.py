"""Where alerts and telemetry go."""
