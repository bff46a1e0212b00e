"""Matplotlib drawings of plain tables. Each function takes what it draws and returns a figure."""
