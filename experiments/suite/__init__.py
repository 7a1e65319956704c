"""The tasks that the verdict is measured on, and the script that runs them."""
