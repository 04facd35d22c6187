"""How much the package takes. Each limit lies well above real use, and what passes it is refused at once."""

MB = 2**20

# Files

MOST_TEXT_BYTES = 10 * MB
"""Of a file that is read whole: SQL, a template, Python, TOML, YAML or JSON."""
MOST_FOLDER_DEPTH = 32
MOST_SETTINGS_DEPTH = 32
"""Lists and groups inside each other, in a header, TOML, YAML or JSON."""
