# Long sums, with the hints that they were made for.
extends: pretrained/questa
