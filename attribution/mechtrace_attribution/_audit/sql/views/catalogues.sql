-- One row for each run whose tools are known.
SELECT c.run_id, c.owner AS agent, c.version, t.tools FROM _run_catalogues c JOIN _catalogue_tools t USING (catalogue)
