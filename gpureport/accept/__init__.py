"""`gpureport accept`: from a report to the entries of a file of accepted findings."""
