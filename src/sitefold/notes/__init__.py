"""What a run tells its user besides numbers. Each note is a code with values, and is worded only here."""
