"""Audits a large store by groups of scopes, so that memory is bounded and only what changed is done again."""
