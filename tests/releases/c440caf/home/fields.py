"""fields.py DEPTH: prints the field names of JSON whose values differ from run to run.

With `events` for DEPTH, the input is an events.jsonl.
"""

import json
import sys


def fields(value, depth):
    if isinstance(value, list) and value:
        return fields(value[0], depth)
    if isinstance(value, dict) and depth:
        return {name: fields(member, depth - 1) for name, member in value.items()}
    return {}


if sys.argv[1] == "events":
    print(json.dumps({event["event"]: fields(event, 1) for event in map(json.loads, sys.stdin)}))
else:
    print(json.dumps(fields(json.load(sys.stdin), int(sys.argv[1]))))
