"""A terminal chat that adapts its tone, and checks in when a reply lands badly."""
