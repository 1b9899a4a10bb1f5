"""`make bench`: what the whole gate costs on a real broker, beside a bare copy and beside its peers."""
