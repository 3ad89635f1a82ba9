"""Writing SavedModels and checkpoints."""
