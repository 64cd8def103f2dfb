"""One module for each loader, with a function for each row that the loader has a way to do.

`pack(job)` writes `job.tree` to `job.dataset`. `sequential`, `random`, `decoded` and `cold` take a `Job`, do
what a training run does only once, and return a `Pass`, which is what is timed.

A `cold` pass opens `job.mount` itself, and takes the start of worker processes off the `clock`. These hand
back only the sizes of what they read, since in training the bytes would be decoded where they are.
"""
