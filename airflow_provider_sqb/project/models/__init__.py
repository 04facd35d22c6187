"""The settings of models and functions, and the checks of what users write in them."""
