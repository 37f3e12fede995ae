"""What calls and runs changed, and what taking it back would do. `agents.actions.undo` starts an undo."""
