"""Features, the classifier, and its files."""
