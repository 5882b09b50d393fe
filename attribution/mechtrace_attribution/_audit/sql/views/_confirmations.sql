-- One row for each finding and each blame that confirms it.
SELECT id, blame FROM _proven
UNION
SELECT id, blame FROM _harmful
UNION ALL
SELECT id, NULL FROM _marked
