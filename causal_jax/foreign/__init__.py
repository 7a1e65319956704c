"""Models from elsewhere: a file for each format, which reads it and asks it."""
