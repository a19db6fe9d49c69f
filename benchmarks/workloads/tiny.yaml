extends: kuhn_tiny
trainer: {enable_progress_bar: false}
