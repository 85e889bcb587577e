"""What serving_check adds to the start and stop of the real Paddle server."""
