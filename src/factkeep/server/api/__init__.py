"""The routes under /api. Each checks the shape of its input and makes one call to `Memory`."""
