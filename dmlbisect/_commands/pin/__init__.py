"""Puts a chosen DirectML.dll into an environment or an application, and takes it out."""
