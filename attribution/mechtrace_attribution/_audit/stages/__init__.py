"""The four stages of the analysis. Each stores its tables, so that only what changed is done again.

1. facts: each span's kind and run, and the scopes that each run touched. Done once for each trace.
2. prompts: which items reached which prompts. Done once for each run.
3. buckets and job: versions, links and faults. Done for each bucket of scopes that changed.
4. totals: what crosses scopes, and the findings.

A *unit* is a run, or a span outside any run, and is never split. A *piece* is the part of a unit that lies in
one trace. A scope's *place* is its bucket, with a digest of its units that shows when it has changed. The
*extent* is all that a bucket needs to know of the rest: whether any run has a scope, and the latest time.
"""
