"""What all stored records are built from: the base model, the types of its fields, and the migration of old formats."""
