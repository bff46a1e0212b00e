"""The results as they may be sent around: nothing in them rests on fewer than `min_cell` patients."""
