"""Where models and their weights come from."""
