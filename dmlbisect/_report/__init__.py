"""From the answers in run folders to report.md, report.html and report.zip."""
