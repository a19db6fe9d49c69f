"""Reading, atomic writing, and the stored formats with their migrations.
It may import `core`."""
