"""Read every outside format (tables, arrays, pictures and other tools' output), and pack it as an entry."""
