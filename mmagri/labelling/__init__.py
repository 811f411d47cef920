"""Assisted labelling: K-means regions to click on, in a local web page that saves labelme files."""
