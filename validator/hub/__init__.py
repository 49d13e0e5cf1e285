"""Upload, fetch and merge submitted files on the Hugging Face Hub. Import these modules only where they are used."""
