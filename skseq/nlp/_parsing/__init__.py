"""The parts of the dependency parser: its features, inference over trees, and training."""
