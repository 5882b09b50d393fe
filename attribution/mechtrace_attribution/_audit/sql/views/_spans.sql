-- One row for each span, with its kind and its run.
FROM _interpreted
