"""Words a monitoring report for people, and renders it as an HTML page."""
