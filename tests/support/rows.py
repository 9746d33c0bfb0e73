"""Files of rows, as a user brings them."""

import json


def write_jsonl(path, rows):
    """Returns the path as a setting takes it."""
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)
