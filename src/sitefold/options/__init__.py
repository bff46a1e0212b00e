"""Every option, declared once. The plan, the command line and the typed keywords all come from here."""
