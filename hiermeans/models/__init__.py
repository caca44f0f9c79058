"""The models: what follows from the data once the variance components are known."""
