"""One set of rules for Dutch, French, German, Italian, Portuguese and Spanish."""
