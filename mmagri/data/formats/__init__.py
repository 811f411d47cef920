"""One reader per label format. Each has `label_files(folder)`, to recognise it, and `entries(folder)`."""
