"""What can be worked out about a kernel from its typed tree alone, with no run and no config."""
