"""Every outside format: tables, arrays, pictures, and what other tools write."""
