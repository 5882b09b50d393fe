-- Of the spans that `_going` names, those without which the audit would misjudge what stays.
-- `texts` lists the items whose text is needed too. `_cited` has the spans behind findings that rest on text.
WITH
going_runs AS MATERIALIZED (FROM _runs SEMI JOIN _going USING (run_id)),
going AS MATERIALIZED (
    FROM _events SEMI JOIN going_runs USING (run_id)
    UNION ALL
    FROM _events SEMI JOIN _going USING (trace_id, span_id)
),
hits AS MATERIALIZED (
    SELECT l.*, v.hash AS version_hash, v.run_id AS writer FROM _links l SEMI JOIN going USING (event) LEFT JOIN _versions v USING (version)
),
holding AS (SELECT DISTINCT scope FROM _versions),

shaping AS (
    SELECT event FROM going WHERE NOT is_read AND NOT failed
    -- The first sight of what no traced write made.
    UNION SELECT event FROM _versions WHERE NOT traced
    -- The listing that first omitted a version.
    UNION SELECT l.event FROM _events l JOIN _versions v ON v.place = l.place AND v.lapsed_ns = l.start_ns
        WHERE l.is_listing AND v.lapsed_ns <= coalesce(v.ended_ns, v.lapsed_ns)
    -- The read that showed which id a write was given.
    UNION SELECT l.event
    FROM (FROM _written WHERE NOT names_key AND NOT failed) w
    ASOF JOIN (SELECT artifact, hash, end_ns, arg_min(event, position) AS event FROM _links WHERE NOT keyless GROUP BY ALL) l
        ON l.artifact = w.artifact AND l.hash = w.hash AND l.end_ns >= w.start_ns
    -- The read that makes a duplicate an echo.
    UNION SELECT arg_min(l.event, l.position) FROM hits l JOIN _versions v ON v.run_id = l.run_id AND v.hash = l.hash AND l.end_ns <= v.begun_ns
        WHERE l.artifact <> v.artifact GROUP BY v.version
),
-- The last of each kind of read that keeps a version from being called never read.
reading AS (
    -- Failing a later run's, the writer's own will do to show that it was ever recalled.
    SELECT arg_max(event, (coalesce(run_id <> writer, true), position)) AS event FROM hits WHERE NOT offer GROUP BY version, scope_known
    UNION SELECT arg_max(event, position) FROM going WHERE is_read AND items IS NULL AND NOT failed AND kind <> 'skill_list' GROUP BY place, key
    UNION SELECT arg_max(event, position) FROM (
        SELECT event, position, place, unnest(list_concat(kept.withheld, kept.replaced)) AS hit
        FROM (
            SELECT event, position, place, try(from_json(intervention, '{"withheld": [{"id": "VARCHAR", "hash": "VARCHAR"}], "replaced": [{"id": "VARCHAR", "hash": "VARCHAR"}]}')) AS kept
            FROM going WHERE intervention IS NOT NULL
        )
    ) GROUP BY place, hit
    -- A hit with no key may be any version with its content. Of two runs, one is not the writer's.
    UNION (
        SELECT arg_max(event, position) FROM hits WHERE keyless GROUP BY place, hash, run_id
        QUALIFY row_number() OVER (PARTITION BY place, hash ORDER BY max(position) DESC) <= 2
    )
),
-- What the rules know of the store as a whole: where spans were lost, who shares a scope, and when it ends.
framing AS (
    SELECT arg_max(e.event, e.position) AS event FROM going e JOIN going_runs r USING (run_id)
    WHERE (r.lost_reads OR r.lost_writes) AND e.scope <> r.scope AND NOT e.inferred GROUP BY e.run_id, e.scope
    UNION (
        SELECT arg_max(event, position) FROM going SEMI JOIN holding USING (scope) WHERE NOT inferred GROUP BY scope, host
        QUALIFY row_number() OVER (PARTITION BY scope ORDER BY max(position) DESC) <= 2
    )
    UNION SELECT arg_max(event, (end_ns, position)) FROM _events WHERE NOT inferred
),
events AS MATERIALIZED (FROM going WHERE event IN (FROM shaping UNION FROM reading UNION FROM framing)),
roots AS (
    SELECT run_id FROM events
    UNION SELECT run_id FROM going_runs WHERE lost_reads OR lost_writes
    UNION (
        SELECT arg_max(run_id, (end_ns, run_id)) FROM going_runs SEMI JOIN holding USING (scope) WHERE finished GROUP BY scope, host
        QUALIFY row_number() OVER (PARTITION BY scope ORDER BY max(end_ns) DESC, host) <= 2
    )
    -- A namespace is a user's only while some run names that user.
    UNION SELECT arg_max(run_id, (end_ns, run_id)) FROM _runs WHERE user_id IS NOT NULL GROUP BY user_id
    -- While any run has a scope, a span outside runs is not surely in the default one.
    UNION SELECT arg_max(run_id, (end_ns, run_id)) FROM _runs WHERE finished GROUP BY scope = 'default'
),

-- Each version keeps its text, once: the inferred rules weigh a value against all that its scope ever held.
-- Only of a key with very many does the oldest go, unless something that stays still rests on it.
cited AS (SELECT event FROM _events SEMI JOIN _cited USING (trace_id, span_id)),
joining AS (SELECT DISTINCT l.place FROM _links l JOIN _versions v USING (version) WHERE l.keyless AND NOT v.traced),
wanted AS (
    SELECT v.artifact, v.position
    FROM _versions v
    QUALIFY v.until_ns >= $cut
        OR row_number() OVER (PARTITION BY v.artifact, v.until_ns >= $cut ORDER BY v.position DESC, v.item DESC) <= $texts
        OR v.version IN (SELECT version FROM _links ANTI JOIN going USING (event) WHERE version IS NOT NULL)
        OR v.event IN (FROM cited) OR v.end_event IN (FROM cited)
        -- One hit may join several memories, and only their texts show that they were read.
        OR (v.place IN (FROM joining) AND v.version NOT IN (SELECT version FROM _reuse))
),
-- From the first such version on, with no gap, or a value that came back would look stale.
told AS MATERIALIZED (
    SELECT v.* FROM _versions v JOIN (SELECT artifact, min(position) AS first FROM wanted GROUP BY artifact) USING (artifact) WHERE v.position >= first
),
texts AS (
    SELECT event, list(DISTINCT item) AS texts
    FROM (
        SELECT event, item FROM told
        -- A read that was cut short is matched with the write, even if the content was seen before it.
        UNION ALL
        SELECT w.event, w.item FROM (FROM told WHERE NOT traced) v
        ASOF JOIN (FROM _written WHERE NOT failed AND NOT undone) w ON w.artifact = v.artifact AND w.hash = v.hash AND w.position > v.position
    )
    GROUP BY event
),
-- Without its text, a hit that was cut short needs its version's hash.
matched AS (SELECT event, list({item: item, hash: version_hash}) AS matched FROM hits WHERE hash <> version_hash GROUP BY event),
-- Without its prompt, an inferred read has to be written down.
shown AS (
    SELECT event, {kind: 'memory_read', scope: min(scope), source: min(source), records: list({id: key, hash: hash} ORDER BY item)} AS shown
    FROM hits SEMI JOIN (FROM going WHERE inferred AND NOT pruned) USING (event)
    GROUP BY event
)

SELECT e.trace_id, e.span_id, t.texts, m.matched, s.shown, e.event IN (SELECT event FROM _versions WHERE NOT traced) AS first_sight
FROM events e LEFT JOIN texts t USING (event) LEFT JOIN matched m USING (event) LEFT JOIN shown s USING (event)
QUALIFY row_number() OVER (PARTITION BY e.trace_id, e.span_id ORDER BY e.event) = 1
UNION ALL BY NAME
SELECT trace_id, span_id FROM going_runs SEMI JOIN roots USING (run_id) ANTI JOIN events USING (trace_id, span_id) WHERE finished
