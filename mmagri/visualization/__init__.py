"""The HTML report, and what it and the jobs draw on photos."""
