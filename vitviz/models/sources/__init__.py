"""Where a model comes from: timm, transformers, a module of any other kind, and the Hub."""
