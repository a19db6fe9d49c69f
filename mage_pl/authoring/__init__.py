"""For plugin authors: templates and contract checks."""
