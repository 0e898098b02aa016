"""The MCP front end. Only `server` and `http` import the SDK."""
