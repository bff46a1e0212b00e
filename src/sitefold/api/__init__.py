"""What users call. The public names are listed in the package's __init__.pyi."""
