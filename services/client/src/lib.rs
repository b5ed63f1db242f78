//! The command-line and MCP clients of the REST API.
