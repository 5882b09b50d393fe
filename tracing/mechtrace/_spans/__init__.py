"""The blocks and decorators that make each kind of span."""
