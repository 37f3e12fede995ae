"""Memory, embeddings and skills."""
