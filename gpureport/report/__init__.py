"""Turns a finished `Report` into text: the console, junit.xml, summary.md, report.json and report.html."""
