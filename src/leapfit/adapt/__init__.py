"""A run's method: initialisation, warm-up with tail checks, then exact or approximate draws."""
