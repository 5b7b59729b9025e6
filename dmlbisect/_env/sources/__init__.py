"""List and download DirectML releases from feeds, folders and wheels."""
