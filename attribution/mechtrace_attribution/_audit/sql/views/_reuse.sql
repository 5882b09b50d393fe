-- One row for each version that was read outside the run that wrote it.
SELECT version FROM _versions WHERE later_reads > 0
