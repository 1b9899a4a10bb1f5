"""What a page shows about an episode beyond its counts: charts, schemas, consumers, samples and what escaped."""
