"""Runs the servers for the TypeScript tests. Prints where they are, and stops when standard input closes."""

import json
import sys

from outside import Outside

with Outside() as outside:
    urls = {"origins": outside.origins, "shop": outside.shop.origin, "notes": outside.notes["stateless-events"].url}
    print(json.dumps(urls), flush=True)
    sys.stdin.read()
