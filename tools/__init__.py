"""Programs that make files of the repository. They are not installed."""
