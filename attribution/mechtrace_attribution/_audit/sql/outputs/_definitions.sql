-- One row for each distinct offer of tools.
SELECT DISTINCT ON (offer) hash(offered) AS offer, offered AS definitions FROM _spans WHERE run_id IS NOT NULL AND offered IS NOT NULL
