"""What the inferred rules know of language. It works on distinct words and short texts, never on spans."""
