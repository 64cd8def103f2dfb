"""Turns a user's transform into native steps, and runs in Python those that have no native form.

`recipe` walks the user's objects. `libraries` knows other libraries' classes, by a table in one module for
each, and imports none of them. `host` is what the loader's threads call for the `python_steps`, which
pass on an image's `targets` in the way that each `calling_` module's library wants them.
"""
