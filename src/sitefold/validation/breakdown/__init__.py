"""For whom, at what threshold and for how long: results by subgroup, alert and period."""
