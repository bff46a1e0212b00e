"""From a path to a frame, and from results to files."""
