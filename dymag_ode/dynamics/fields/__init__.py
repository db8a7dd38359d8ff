"""The built-in fields, one to a file. A file's name is its field's."""
