"""Cheap stand-ins for a slow log-density. Each kind follows `protocol.Surrogate`."""
