"""Error rates of a bundle, measured through the SDK."""
