"""A module for each page that `_app` routes to, and the parts that they are made of."""
