"""`--against`: holds each kernel to its counterpart in the config or the capture of a base branch."""
