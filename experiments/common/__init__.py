"""What several of the experiments share."""
