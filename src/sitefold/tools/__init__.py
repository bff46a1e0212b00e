"""Jobs that need no study: metrics as functions, pooling, and the simulation."""
