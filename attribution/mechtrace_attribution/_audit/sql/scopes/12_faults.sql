-- Each file in findings/ and in entry_rules/ gives one row for each time its fault showed, with some of these columns.

CREATE TABLE _faults (
    kind VARCHAR,
    version BIGINT,       -- the version at fault; a failed write has none, and gives `event` and `item`
    event BIGINT,         -- the read or write that shows it
    item BIGINT,
    run_id VARCHAR,       -- these three, if the span at fault is no read or write; `event` is then the route
    trace_id VARCHAR,
    span_id VARCHAR,
    mixed BOOLEAN,
    other_event BIGINT,   -- a second span that belongs to the evidence
    source_trace_id VARCHAR, -- one more, that is no read or write
    source_span_id VARCHAR,
    other_run_id VARCHAR, -- a second run that it touched
    cause VARCHAR,        -- picks the registry's sentence and advice
    detail VARCHAR,       -- goes into that sentence
    subject VARCHAR,      -- how that sentence names the thing, if not as an item or an entry
    scope VARCHAR,        -- if not the artifact's
    seen_ns BIGINT,       -- if not the end of `event`
    fixed BOOLEAN,
    about VARCHAR,        -- what the finding's id is made from, if it is about one entry of a file
    origin BIGINT,        -- the version that first had that entry
    entry VARCHAR,        -- these five are columns of the findings view
    other_key VARCHAR,
    other_entry VARCHAR,
    judge VARCHAR,
    confidence DOUBLE,
    pair VARCHAR,         -- the hashes of the two entries that were judged
    from_ns BIGINT,       -- these four are for totals/_occurrences.sql: the time that it rests on,
    until_ns BIGINT,
    asked UBIGINT,        -- the request of a read that may have leaked,
    clue VARCHAR          -- and the text that must name the owner for it to be a leak, or that names a tool
);
