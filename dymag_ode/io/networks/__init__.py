"""What the formats of networks share: edge columns, directions and NetworkX graphs."""
