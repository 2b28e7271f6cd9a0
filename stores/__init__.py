"""Where the app keeps its threads and memories."""
