"""A table with the roles of its columns, and its rows as arrays."""
