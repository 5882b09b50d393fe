-- One row for each version of a skill, with the tools that it declares.
SELECT _stored_version(v.version) AS version, v.version_id, v.own_scope AS scope, v.since_ns, c.text, try(from_json(s.attributes -> '$."mechtrace.skill.tools"', '["VARCHAR"]')) AS declared
FROM _versions v JOIN _events e USING (event) JOIN _spans s USING (trace_id, span_id) LEFT JOIN _contents c USING (version)
WHERE v.channel = 'skill'
