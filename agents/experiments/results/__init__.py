"""What can be said and shown of finished runs."""
