"""What other parts may act on. Receivers run inside the transaction."""

from django.dispatch import Signal

# A secret, a database connection or a grant changed. With `actor`, `action` such as "secret.rotated", `subject`,
# `before` and `after`, which never hold a secret value, and for a grant `agent_id`.
credential_changed = Signal()
# An MCP server or its tools changed. With the same, such as the action "mcp_server.fetched".
mcp_server_changed = Signal()
