-- One row for each finding that an export marked as confirmed.
SELECT unnest(attributes ->> '$."mechtrace.findings.confirmed"[*]') AS id FROM _spans WHERE contains(attributes, 'mechtrace.findings.confirmed')
