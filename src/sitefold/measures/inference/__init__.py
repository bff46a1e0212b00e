"""From influence values to intervals, pooled estimates and comparisons."""
