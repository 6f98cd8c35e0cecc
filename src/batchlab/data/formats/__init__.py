"""Users' lists and archives, read as rows and folders."""
