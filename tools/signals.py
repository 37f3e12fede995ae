"""What other parts may act on. Receivers run inside the transaction."""

from django.dispatch import Signal

# A secret, a database connection or a grant changed. With `actor`, `action` such as "secret.rotated", `subject`,
# `before` and `after`, which never hold a secret value, and for a grant `agent_id`.
credential_changed = Signal()
