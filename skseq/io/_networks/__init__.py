"""The file formats of Bayesian and Markov networks, one to a module."""
