"""What Bellmark needs to know about a Gymnasium environment: its spaces, masks and table."""
