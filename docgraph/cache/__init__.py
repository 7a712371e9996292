"""Keys and the store of cached steps."""
