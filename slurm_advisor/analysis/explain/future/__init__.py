"""What may become of the queue: futures drawn from the recent history, and played out."""
