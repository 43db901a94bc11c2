"""Sample batches, in memory and as Parquet."""
