"""One module for each page, each with a `render(store, query)`."""
