"""What to do about a finding: withhold its memory from the agent, or clean it up."""
