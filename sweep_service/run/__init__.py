"""One sweep, from the command line to its report.

A command builds a `SweepRequest` (`request.py`, or `resume.py` from a run folder) and hands it to
`driver.py`, or to `doctor.py`, which only makes the checks. Both call `admission/`.
"""
