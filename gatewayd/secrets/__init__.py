"""Finding credentials, and hiding them: bytes in, spans out. Nothing here sees a path or the disk."""
