"""What a user controls: forgetting, erasure, retention, consent, review, shared spaces and the audit trail."""
