"""The cached steps, wired together."""
