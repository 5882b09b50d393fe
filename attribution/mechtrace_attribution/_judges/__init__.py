"""Judges read what the rules cannot: whether a newer entry outdates an older one, however it is worded."""
