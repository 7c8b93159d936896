"""The dependency parser, and inference over trees."""
