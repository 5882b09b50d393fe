"""What an intervention or a rerun does to reads and tool calls."""
