"""The rules on a pull request, and the search for copied images."""
