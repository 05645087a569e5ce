"""Following a thin ridge with true calls, where it keeps outrunning a surrogate of values."""
