"""Joins the other packages into the jobs that the commands do."""
