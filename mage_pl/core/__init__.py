"""The vocabulary: values, plugin kinds, settings and seeds.
It imports no other folder."""
