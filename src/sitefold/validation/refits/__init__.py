"""What refitting shows: the levels of the folds, optimism, and stability."""
