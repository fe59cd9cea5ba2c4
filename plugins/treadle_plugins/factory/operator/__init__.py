"""What a person does to the queue, and a plugin too, whether or not a loop is running."""
