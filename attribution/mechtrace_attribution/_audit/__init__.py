"""The analyzer: spans, then runs and events, versions, links, findings and scores, all in SQL."""
