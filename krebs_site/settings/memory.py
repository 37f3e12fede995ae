"""Memory and embeddings."""

from krebs_site.settings.environment import env

# local, multilingual, none, or a provider's model such as ollama/nomic-embed-text.
KREBS_EMBEDDER = env.str("KREBS_EMBEDDER", "local")
# The memory app knows no providers, so it is told what makes an embedder of a provider's model.
KREBS_PROVIDER_EMBEDDER = "agents.learning.embedders.ProviderEmbedder"
KREBS_CHUNK_TOKENS = env.int("KREBS_CHUNK_TOKENS", 80)
KREBS_CHUNK_OVERLAP_TOKENS = env.int("KREBS_CHUNK_OVERLAP_TOKENS", 0)
KREBS_RECALL_TOKENS = env.int("KREBS_RECALL_TOKENS", 1500)
