"""The roles of the columns, and the checks on them."""
