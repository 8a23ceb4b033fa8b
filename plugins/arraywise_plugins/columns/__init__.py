"""What the columns of a table are: names, annotations or samples. Files and frames share it."""
