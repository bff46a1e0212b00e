"""What a run was told to do, and what it found."""
