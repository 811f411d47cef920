"""Annotated pictures and the HTML report."""
