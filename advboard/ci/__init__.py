"""Work with GitHub and git: the report on a pull request, and the steps of the workflows."""
