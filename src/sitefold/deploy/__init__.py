"""The saved model, and its use on new rows."""
