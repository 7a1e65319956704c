"""Ways to cut a representation into named segments."""
