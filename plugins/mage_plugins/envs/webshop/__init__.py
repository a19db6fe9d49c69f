"""WebShop: its catalogue, search, pages and reward."""
