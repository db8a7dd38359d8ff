"""One file for each format of graph files, named as the `format` option names it."""
