"""What the folds hold, and whether anything leaks between their sides."""
