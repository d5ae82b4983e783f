"""Turns a finished `Report` into text: the console, report.html, summary.md, junit.xml, SARIF and report.json."""
