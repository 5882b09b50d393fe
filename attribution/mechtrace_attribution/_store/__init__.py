"""The store on disk: an inbox of OTLP frames, ingested into immutable Parquet segments."""
