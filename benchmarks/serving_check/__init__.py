"""What serving_check adds to a real server's start and stop, and how often its verdict is right."""
