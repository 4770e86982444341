"""What each network learns from: its batches, its loss, and its score on the validation split."""
