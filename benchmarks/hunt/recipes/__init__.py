"""A recipe adds one operator to a sketch, or one pattern, with random attributes and inputs."""
