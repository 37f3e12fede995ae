"""Scripts that run in the sandbox, on a bare interpreter: the standard library only, and little of that, for speed."""
