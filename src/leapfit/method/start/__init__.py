"""The first stage: from guesses and priors to the modes."""
