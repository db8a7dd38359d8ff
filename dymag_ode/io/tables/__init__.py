"""Parse text tables, and turn their columns into node attributes, targets and splits."""
