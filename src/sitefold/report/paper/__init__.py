"""What goes into a paper: draft text, references, checklists and the Word file."""
