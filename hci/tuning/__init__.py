"""`hci tune`: score a behaviour against labelled recordings, and search for its best threshold and duration."""
