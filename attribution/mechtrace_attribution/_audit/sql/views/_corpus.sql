-- One row for each document that a retrieval returned and no traced write made.
SELECT version FROM _versions WHERE in_corpus
