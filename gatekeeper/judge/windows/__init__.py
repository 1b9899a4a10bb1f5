"""The rules that judge a window of records."""
