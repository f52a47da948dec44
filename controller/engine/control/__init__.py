"""What a person does to one subject: delete it, follow it, approve or release it."""
