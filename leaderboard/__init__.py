"""What visitors see of the stored results: rankings, charts, pages and the site."""
