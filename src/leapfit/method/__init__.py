"""The sampling method: start, learn a surrogate, check it, and draw. `plan.py` has the order."""
