"""Commands that run the service and watch its decisions."""
