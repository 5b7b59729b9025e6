"""The files that an application calls a kit through. They lie at the top of its zip."""
