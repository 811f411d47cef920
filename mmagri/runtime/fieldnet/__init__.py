"""Decoding FieldNet's dense maps into instances."""
