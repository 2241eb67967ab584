"""The gateway as an MCP server. Needs the extra `mcp`."""
