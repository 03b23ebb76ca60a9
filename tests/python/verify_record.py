"""Checks that the RECORDs of an environment list exactly its installed files."""

import base64
import csv
import hashlib
import sys
from pathlib import Path

(record,) = Path(sys.argv[1], "lib").glob("*/site-packages/*.dist-info/RECORD")
site = record.parent.parent
listed = set()
for name, digest, size in csv.reader(record.read_text().splitlines()):
    data = (site / name).read_bytes()
    listed.add(site / name)
    if digest:
        actual = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
        assert (digest, int(size)) == ("sha256=" + actual.decode(), len(data)), name
assert listed == {path for path in site.rglob("*") if path.is_file()}
