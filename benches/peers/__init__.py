"""shardpack beside the other loaders, each in an environment of its own. `benches/compare.py` runs it.

`worker`, `loaders` and what they import run in the peers' environments. The rest runs in ours.
"""
