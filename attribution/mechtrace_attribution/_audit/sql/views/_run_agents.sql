-- One row for each run, with its agent. An agent with a catalogue for each audience is followed as several.
SELECT o.* REPLACE (coalesce(c.agent, o.agent) AS agent) FROM _run_owners o LEFT JOIN _run_catalogues c USING (run_id)
