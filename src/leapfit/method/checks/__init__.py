"""True calls where the draws do not go, which look for mass that the surrogate lacks."""
