"""`hci analyze`: run files through the recognizer at full speed, and write the results."""
