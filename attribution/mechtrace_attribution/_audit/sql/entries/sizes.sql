-- One row for each version with text. Only one of several entries has an `unused_share`.
CREATE VIEW _sizes AS SELECT version, length, bytes, share AS unused_share FROM _contents LEFT JOIN _unused_shares USING (version);
