"""What models are told: one prompt a module, beside the schema that it fills."""
