-- One row for each item that a write of unknown scope stored.
SELECT scope AS owning_scope, channel, key, end_ns FROM _written WHERE NOT scope_known AND NOT failed
