"""From files and arrays to checked images and labels: a reader for each form of data."""
