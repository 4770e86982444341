"""`hci analyze --report`: an HTML page of charts, markers and totals. `data` aggregates and `html` renders."""
