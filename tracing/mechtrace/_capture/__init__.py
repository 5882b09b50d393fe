"""Turns the user's values into the text that is kept: found, masked, hashed or summarised."""
