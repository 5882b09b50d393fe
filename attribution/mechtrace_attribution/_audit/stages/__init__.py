"""The four stages of the analysis. Each stores its tables, so that only what changed is done again.

1. facts: each span's kind and run, and the scopes that each run touched. Done once for each trace.
2. prompts: which items reached which prompts. Done once for each run.
3. buckets and job: versions, links and faults. Done for each bucket of scopes that changed.
4. totals: what crosses scopes, and the findings.
"""
