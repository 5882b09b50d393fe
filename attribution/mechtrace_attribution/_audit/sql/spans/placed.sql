-- One row for each span that names no run, and is in the run of its nearest ancestor that does.
CREATE TABLE _placed AS
WITH RECURSIVE
spans AS NOT MATERIALIZED (SELECT trace_id, span_id, parent_id, coalesce(run_id, if(kind = 'run', span_id, NULL)) AS run_id FROM _known),
loose AS MATERIALIZED (SELECT trace_id, span_id, parent_id FROM spans WHERE run_id IS NULL),
below AS (
    SELECT trace_id, span_id, run_id FROM spans SEMI JOIN loose USING (trace_id) WHERE run_id IS NOT NULL
    UNION ALL
    SELECT loose.trace_id, loose.span_id, below.run_id
    FROM below JOIN loose ON loose.trace_id = below.trace_id AND loose.parent_id = below.span_id
)
SELECT trace_id, span_id, run_id FROM below SEMI JOIN loose USING (trace_id, span_id);
