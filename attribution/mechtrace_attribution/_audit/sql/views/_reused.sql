-- One row for each version that a later run read.
SELECT scope AS owning_scope, run_id, channel, last_read_ns AS last_ns FROM _versions WHERE later_reads > 0 AND NOT in_corpus AND channel <> 'session'
