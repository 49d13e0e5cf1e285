"""Where the model's code runs: bubblewrap on Linux, and Inspect's own Docker sandbox elsewhere."""

WORKSPACE = "/workspace"

ENVIRONMENT = {
    "HOME": "/tmp",
    "USER": "agent",
    "LANG": "C.UTF-8",
    "PYTHONUNBUFFERED": "1",
    # A rewritten file with the same size and second would otherwise run as its old self.
    "PYTHONDONTWRITEBYTECODE": "1",
}
