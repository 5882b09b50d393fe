"""A recorded model call: its prompt, the parts that can be taken out of it, and sending it again."""
