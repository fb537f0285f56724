"""One sweep, one run: keys, the store and the workers."""
