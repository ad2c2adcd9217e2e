"""The tables of `site.toml`, and their loader.

The string under each field describes that key to users. `make docs` copies it into the manual.
"""
