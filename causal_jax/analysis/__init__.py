"""Looking inside a network: activation maps, and its causal effects during training."""
