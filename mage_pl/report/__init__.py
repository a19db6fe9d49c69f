"""`mage report`: one page that compares runs.
It may import `algorithm` and the folders that `algorithm` may, and no torch."""
