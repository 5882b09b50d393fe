"""The store on disk: an inbox of OTLP frames, folded into immutable Parquet segments."""
