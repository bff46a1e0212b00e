"""The sections of the report. Each turns a result into blocks for the page."""
