"""Takes spans in over OTLP/HTTP and OTLP/gRPC."""
