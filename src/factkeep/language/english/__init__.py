"""What can be told about English with no model. Text in another language is never judged to be worthless."""
