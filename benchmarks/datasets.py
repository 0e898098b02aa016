"""Read the retrieval sets as memories to import and questions to ask."""
