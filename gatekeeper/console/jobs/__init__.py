"""Acting from the console: plans, approval, and the jobs that carry them out."""
