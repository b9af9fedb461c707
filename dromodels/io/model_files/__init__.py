"""Python files that define a user's model, with the data, samples and settings that the command line gives them."""
