"""A column read as numbers, labels or times."""
