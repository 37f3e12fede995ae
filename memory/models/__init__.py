from memory.models.embeddings import Embedding, EmbeddingModel
from memory.models.experience import Experience
from memory.models.index import Chunk, NoteFile, PostingBlock
from memory.models.memory import Memory

__all__ = ["Chunk", "Embedding", "EmbeddingModel", "Experience", "Memory", "NoteFile", "PostingBlock"]
