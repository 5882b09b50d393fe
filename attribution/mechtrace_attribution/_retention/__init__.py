"""Keeping less: `prune` drops old runs, and `forget` all of one scope."""
