"""The checked writes of an import. They only add: what is stored, changed or forgotten stays as it is."""
