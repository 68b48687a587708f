"""A file for each thing that the model can do. `registry.py` lists them, and `kind.py` gives their shapes."""
