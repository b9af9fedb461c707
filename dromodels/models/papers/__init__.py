"""The papers' own programs, as they are printed. Each holds the decision as variables."""
