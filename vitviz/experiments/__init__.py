"""What runs the model again."""
