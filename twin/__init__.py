"""The application: site file, monitor, jobs, reports, live page and command line."""
