"""The metrics: estimates and influence values for every group at once."""
