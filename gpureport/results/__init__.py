"""What a report is made from. Everything here round-trips through JSON."""
