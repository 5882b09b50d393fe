-- One row for each retrieved document and scope. A retrieval may not name the store or scope that it searched.
SELECT l.scope AS owning_scope, coalesce(l.hash, l.key) AS sign, max(l.end_ns) AS ns FROM _links l JOIN _corpus USING (version) GROUP BY ALL
