"""Pages, sign-in and browser security."""
