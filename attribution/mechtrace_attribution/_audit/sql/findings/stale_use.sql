-- After an update, a run's tool arguments or output carry the old value.
WITH
said AS (
    SELECT a.act, a.run_id, a.at_ns, a.term, o.artifact
    FROM _act_terms a JOIN _scope_runs s USING (run_id) JOIN (SELECT DISTINCT scope, term, artifact FROM _old_values) o USING (scope, term)
    WHERE a.asserted AND NOT a.supplied AND a.run_id NOT IN (FROM _intervened_runs)
),
-- The last update before the act that did away with the term, unless the term has come back since.
outdated AS (
    SELECT s.act, s.run_id, s.at_ns, o.change, o."update", o.new_artifact, o.term, o.word, o.grade, o.terms, o.at_ns AS update_ns
    FROM said s
    ASOF JOIN (FROM _old_values QUALIFY row_number() OVER (PARTITION BY artifact, term, at_ns ORDER BY change) = 1) o
        ON o.artifact = s.artifact AND o.term = s.term AND o.at_ns < s.at_ns
    WHERE o.run_id IS DISTINCT FROM s.run_id
),
carried AS MATERIALIZED (
    SELECT x.act, x.run_id, x.at_ns, x.change, x."update", max(x.grade) AS grade, arg_max(x.term, (x.grade, x.term)) AS term, list(x.word ORDER BY x.word) AS words
    FROM outdated x ASOF LEFT JOIN _comebacks b ON b.artifact = x.new_artifact AND b.term = x.term AND b.since_ns <= x.at_ns
    WHERE coalesce(b.since_ns < x.update_ns, true)
    GROUP BY ALL
    HAVING _is_the_value(count(*), max(x.terms), max(x.grade))
),
-- What else of the change the act, or for the subject the run's input, has in it.
context AS (
    SELECT c.act, c.change,
        count(*) FILTER (t.side = 'subject' AND (a.term IS NOT NULL OR s.input_ns <= c.at_ns)) AS subject_named,
        count(*) FILTER (t.side = 'subject') AS subject_terms,
        count(*) FILTER (t.side = 'subject' AND s.input_ns <= c.at_ns) > 0 AS subject_asked,
        bool_and(a.term IS NOT NULL OR s.input_ns IS NOT NULL) FILTER (t.side = 'subject' AND t.grade = 2) AS identifier_named,
        bool_or(t.is_first AND (a.term IS NOT NULL OR s.input_ns <= c.at_ns)) FILTER (t.side = 'subject') AS first_named,
        coalesce(_is_the_value(count(*) FILTER (t.side = 'new' AND a.asserted), max(t.terms) FILTER (t.side = 'new'), max(t.grade) FILTER (t.side = 'new' AND a.asserted)), false) AS mixed
    FROM carried c
    JOIN _change_terms t USING (change)
    LEFT JOIN _act_terms a ON a.act = c.act AND a.term = t.term
    LEFT JOIN _supplied_terms s ON s.run_id = c.run_id AND s.term = t.term
    GROUP BY ALL
),
key_named AS (
    SELECT c.act, c.change, bool_and(a.term IS NOT NULL OR s.input_ns IS NOT NULL) AS named
    FROM carried c JOIN _updates u USING ("update") JOIN _key_terms k ON k.version = u.old
    LEFT JOIN _act_terms a ON a.act = c.act AND a.term = k.term
    LEFT JOIN _supplied_terms s ON s.run_id = c.run_id AND s.term = k.term
    GROUP BY ALL
),
-- Whether the value stands in one sentence or JSON field with a word of its subject.
beside AS (
    SELECT DISTINCT c.act, c.change
    FROM carried c
    JOIN _updates u USING ("update")
    JOIN (SELECT act, unnest(_sentences_in(lower(_prose(shown)))) AS sentence FROM _acts SEMI JOIN carried USING (act)) s USING (act)
    JOIN (
        SELECT change, term FROM _change_terms WHERE side = 'subject'
        UNION SELECT change, k.term FROM (SELECT DISTINCT change, old FROM _old_values) o JOIN _key_terms k ON k.version = o.old
    ) t USING (change)
    WHERE contains(s.sentence, t.term) AND list_contains(regexp_extract_all(s.sentence, '[^\s"{}:,/]*[^\s"{}:,/.!?]'), lower(c.words[1]))
),
-- The reads before the act that bear on it; the lowest rank is the route. 1: the old version, late.
-- 2: history. 3: a copy. 4: the value, rightly had. 5: another version of the artifact.
sources AS (
    SELECT c.act, c.change, l.event,
        CASE WHEN l.version <> u.old THEN 5 WHEN l.start_ns > u.at_ns THEN 1 ELSE 4 END AS rank
    FROM carried c JOIN _updates u USING ("update") JOIN _links l ON l.run_id = c.run_id AND l.artifact = u.artifact
    WHERE l.end_ns <= c.at_ns AND NOT l.offer
    UNION ALL
    SELECT c.act, c.change, r.event, 5
    FROM carried c JOIN _updates u USING ("update") JOIN _recalls r ON r.run_id = c.run_id AND r.version = u.new
    WHERE r.end_ns <= c.at_ns
    UNION ALL
    SELECT c.act, c.change, r.event, CASE WHEN h.channel = 'session' THEN 2 WHEN h.same_subject AND h.version NOT IN (FROM _corpus) THEN 3 ELSE 4 END
    FROM carried c JOIN _recalls r USING (run_id) JOIN _holders h ON h.change = c.change AND h.version = r.version
    WHERE r.end_ns <= c.at_ns
),
routes AS (SELECT act, change, min(rank) AS rank, arg_min(event, (rank, -event)) AS event FROM sources GROUP BY ALL),
-- The same value is also some other subject's.
shared AS (SELECT DISTINCT change FROM _holders JOIN _versions v USING (version) WHERE NOT same_subject AND v.channel <> 'session'),
stale AS MATERIALIZED (
    SELECT c.*, u.old, u.event AS update_event, x.mixed, if(r.rank <= 3, r.event, NULL) AS route_event,
        CASE r.rank WHEN 1 THEN 'stale_read' WHEN 2 THEN 'session' WHEN 3 THEN 'copy' ELSE 'unknown' END AS route,
        coalesce(x.first_named, false) AND x.subject_named >= x.subject_terms / 2 OR coalesce(k.named, false) AS names_subject
    FROM carried c
    JOIN _updates u USING ("update")
    JOIN _acts a USING (act)
    JOIN context x USING (act, change)
    LEFT JOIN key_named k USING (act, change)
    LEFT JOIN routes r USING (act, change)
    LEFT JOIN beside b USING (act, change)
    WHERE r.rank IS DISTINCT FROM 4
        -- With no route, a plain word or number may be chance: then it must stand by its subject.
        AND (
            r.rank <= 3 OR c.grade = 2 OR b.act IS NOT NULL OR regexp_matches(c.words[1], '^[^\x00-\x7f]')
            OR (NOT x.mixed AND (x.subject_asked OR NOT regexp_matches(c.words[1], '^(?:v?\d|true$|false$)')))
        )
        AND c.at_ns > u.at_ns + _delay(a.host, u.host)
        AND (c.grade = 2 OR r.rank <= 3 OR x.identifier_named IS NOT FALSE)
        AND (NOT u.is_conflict OR r.rank = 1)
        AND (r.rank IS NOT NULL OR names_subject OR (c.grade = 2 AND c.change NOT IN (FROM shared)))
        AND NOT _is_no_time(c.at_ns)
        AND NOT _may_intervene('_near_comebacks', u.new_artifact, c.term, u.host, u.at_ns, a.host, c.at_ns)
        AND NOT _write_missing(u.scope, u.at_ns, c.at_ns)
),
-- Mended once a later act carries the new value and not the old.
fresh AS (
    SELECT t.change, max(a.at_ns) AS ns
    FROM (FROM _change_terms WHERE side = 'new' AND is_first AND change IN (SELECT change FROM stale)) t
    JOIN _updates u USING ("update")
    JOIN (
        SELECT s.scope, a.term, max(a.at_ns) AS at_ns
        FROM _act_terms a JOIN _scope_runs s USING (run_id)
        ANTI JOIN (SELECT stale.run_id, scope FROM stale JOIN _updates USING ("update")) USING (run_id, scope)
        WHERE a.asserted AND NOT a.supplied
        GROUP BY ALL
    ) a USING (scope, term)
    GROUP BY t.change
)
SELECT
    s.old AS version,
    a.run_id,
    a.trace_id,
    a.span_id,
    a.at_ns AS seen_ns,
    s.route_event AS event,
    s.update_event AS other_event,
    s.route AS cause,
    bool_or(s.mixed) OVER version AS mixed,
    concat(
        _quoted(array_to_string(s.words, ' ')),
        if(bool_or(s.mixed) OVER version, ', mixed with the new one', ''),
        '. Route: ',
        array_to_string(list_sort(list_distinct(list(
            CASE s.route WHEN 'stale_read' THEN 'a stale read' WHEN 'session' THEN 'a session hit' WHEN 'copy' THEN 'a copy' ELSE 'unknown' END
        ) OVER version)), ', and ')
    ) AS detail,
    f.ns > s.at_ns AS mended
FROM stale s JOIN _acts a USING (act) LEFT JOIN fresh f USING (change)
WINDOW version AS (PARTITION BY s.old)
