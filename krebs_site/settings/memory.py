"""Memory and embeddings."""

from krebs_site.settings.environment import env

# local, multilingual, none, or a provider's model such as ollama/nomic-embed-text.
KREBS_EMBEDDER = env.str("KREBS_EMBEDDER", "local")
# The memory app knows no providers, so it is told what makes an embedder of a provider's model.
KREBS_PROVIDER_EMBEDDER = "agents.learning.embedders.ProviderEmbedder"
KREBS_CHUNK_TOKENS = env.bounded("KREBS_CHUNK_TOKENS", 80, 8, 100_000)
KREBS_CHUNK_OVERLAP_TOKENS = env.bounded("KREBS_CHUNK_OVERLAP_TOKENS", 0, 0, KREBS_CHUNK_TOKENS)
KREBS_RECALL_TOKENS = env.bounded("KREBS_RECALL_TOKENS", 1500, 0, 1_000_000)
