"""What the agent node is made of. The retrieve and extract nodes come from factkeep."""
