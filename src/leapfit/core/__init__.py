"""What every layer shares: the parameters' space, the table of calls, the settings and errors."""
