"""`mage report`: runs, as one offline page."""
