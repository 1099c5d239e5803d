"""Loading a model, feeding it a picture and capturing its attention."""
