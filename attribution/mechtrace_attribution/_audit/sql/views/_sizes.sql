-- One row for each version with text: its length in characters and in bytes.
SELECT version, length, bytes, unused_share FROM _versions WHERE length IS NOT NULL
