"""Who refers to a subject, and who only waits for it."""
