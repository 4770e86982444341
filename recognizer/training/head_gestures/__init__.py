"""Training the classifier of nods and shakes, on simulated head motion and on recorded head angles."""
