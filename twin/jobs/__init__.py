"""What the commands do, one module each. Whatever the command line can do, Python can do here."""
