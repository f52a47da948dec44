"""What only the server can say of a deletion: by access reviews, and by dry runs."""
