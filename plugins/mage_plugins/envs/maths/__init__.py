"""Math problems from the user's files."""
