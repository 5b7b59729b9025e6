"""Makes a failing model smaller. Passes propose candidates, and one gate decides."""
