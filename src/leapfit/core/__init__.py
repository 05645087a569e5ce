"""The problem, its coordinates, the table of calls, and errors."""
