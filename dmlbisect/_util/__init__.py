"""What every other package needs: errors, files, processes, versions and release history."""
