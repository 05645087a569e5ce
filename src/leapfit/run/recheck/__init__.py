"""Whether a store's calls still hold for the model that is now given."""
