-- One row for each entry, from the version that first held it to the last. One that is all of a short version has no text here.
SELECT e.* REPLACE (
        _stored_version(e.version) AS version, _stored_version(e.last_version) AS last_version, if(c.text = e.text AND c.length <= 200, NULL, e.text) AS text
    ),
    v.own_scope AS scope, e.rowid AS position
FROM _entries e JOIN _versions v USING (version) JOIN _contents c USING (version)
ORDER BY position
