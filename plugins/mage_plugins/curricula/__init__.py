"""What is trained on, and when."""
