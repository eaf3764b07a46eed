"""What the analyses that search share: their conditions, landscapes and starts."""
