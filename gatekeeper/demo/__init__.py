"""The embedded broker, registry and producer behind `gatekeeper demo`."""
