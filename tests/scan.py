"""Looks for text in the bytes that a memory has left on disk."""


def files_holding(memory, *texts):
    files = (path for path in memory.settings.data_dir.rglob("*") if path.is_file())
    return [path.name for path in files if any(text.encode() in path.read_bytes() for text in texts)]
